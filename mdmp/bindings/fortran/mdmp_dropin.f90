! What the drop-in modules share.
module mdmp_dropin
  use mdmp
  use mdmp_raw, only: require
  implicit none

  ! A transpose, or without `to` a halo. Their callers name no type, so each type's plan is made at its first use.
  type :: lazy_plan
    type(mdmp_layout) :: from, to
    ! The one axis of a halo, whose faces are then wide, or else 0.
    integer :: axis = 0
    type(mdmp_plan) :: plans(MDMP_DOUBLE_COMPLEX)
    ! That of the GPU on which each runs, or -1.
    integer :: apis(MDMP_DOUBLE_COMPLEX) = -1
  end type

  interface
    subroutine exchange(plan, field, destination) bind(C, name='mdmp_f_exchange_for_caller')
      import
      type(mdmp_plan), intent(in) :: plan
      type(*), dimension(..) :: field
      type(*), dimension(..), intent(inout), optional :: destination
    end subroutine
  end interface

contains

  ! Collective, the first time for each type.
  function plan_for(lazy, field) result(plan)
    type(lazy_plan), intent(inout) :: lazy
    type(*), dimension(..), intent(in) :: field
    type(mdmp_plan) :: plan
    integer :: type
    type = mdmp_type_of(field)
    if (lazy%plans(type)%id == 0) then
      if (lazy%to%id /= 0) then
        call mdmp_transpose_new(lazy%from, lazy%to, type, lazy%plans(type))
      else if (lazy%axis /= 0) then
        call mdmp_halo_new(lazy%from, type, lazy%plans(type), axes=[lazy%axis], wide_faces=.true.)
      else
        call mdmp_halo_new(lazy%from, type, lazy%plans(type))
      end if
    end if
    plan = lazy%plans(type)
  end function

  ! If either is not positive, the columns become the least divisor of the ranks that is not below their square root.
  subroutine choose_grid(name, ranks, rows, columns)
    character(*), intent(in) :: name
    integer, intent(in) :: ranks
    integer :: rows, columns
    if (rows <= 0 .or. columns <= 0) then
      columns = 1
      do while (columns*columns < ranks .or. mod(ranks, columns) /= 0)
        columns = columns + 1
      end do
      rows = ranks/columns
    end if
    call require(rows*columns == ranks, name, 'is given rows and columns that do not multiply to the number of ranks.')
  end subroutine

  ! Values for the two divided axes of a pencil, with `whole` for its own. Pencils count from 1.
  pure function along_axes(pencil, divided, whole) result(values)
    integer, intent(in) :: pencil, divided(2), whole
    integer :: values(3)
    values = unpack(divided, [1, 2, 3] /= pencil, whole)
  end function

  ! The cells before part `nth`, which counts from 0. The first parts take the cells that are left over.
  elemental integer function cells_before(nth, parts, cells)
    integer, intent(in) :: nth, parts, cells
    cells_before = nth*(cells/parts) + min(nth, mod(cells, parts))
  end function
end module
