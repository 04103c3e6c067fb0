! The calls of the module mdmp that make or free something.
module mdmp_constructors
  use mdmp_raw
  implicit none
  private
  public :: mdmp_error, mdmp_init, mdmp_attach, mdmp_split, mdmp_request_new, mdmp_layout_new, mdmp_layout_bounds, &
            mdmp_halo_new, mdmp_transpose_new, mdmp_ghosts_new, mdmp_heap_new, mdmp_heap_alloc, mdmp_free, &
            mdmp_use_device, mdmp_choose_device, mdmp_plan_on_device

  interface mdmp_free
    module procedure free_comm, free_request, free_layout, free_plan, free_heap
  end interface

contains

  function mdmp_error() result(text)
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(raw_error(), letters, [strlen(raw_error())])
    text = transfer(letters, repeat(' ', size(letters)))
  end function

  subroutine report(code, stat)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = code
    else if (code /= 0) then
      call require(.false., '', mdmp_error())
    end if
  end subroutine

  logical function is_set(flag)
    logical, intent(in), optional :: flag
    is_set = .false.
    if (present(flag)) is_set = flag
  end function

  subroutine mdmp_init(world, stat)
    type(mdmp_comm), intent(out) :: world
    integer, intent(out), optional :: stat
    call report(mdmp_init_at(world, site()), stat)
  end subroutine

  ! With mpi_f08, pass comm%mpi_val.
  subroutine mdmp_attach(mpi_comm, comm, stat)
    integer, intent(in) :: mpi_comm
    type(mdmp_comm), intent(out) :: comm
    integer, intent(out), optional :: stat
    call report(mdmp_attach_at(mpi_comm, comm, site()), stat)
  end subroutine

  subroutine mdmp_split(comm, color, key, part, stat)
    type(mdmp_comm), intent(in) :: comm
    integer, intent(in) :: color, key
    type(mdmp_comm), intent(out) :: part
    integer, intent(out), optional :: stat
    call report(mdmp_split_at(comm%id, color, key, part, site()), stat)
  end subroutine

  ! `stream` is the value of a cudaStream_t or a hipStream_t. Without it, the default stream is used.
  subroutine mdmp_use_device(api, stream, stat)
    integer, intent(in) :: api
    integer(c_intptr_t), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    integer(c_intptr_t) :: handle
    handle = 0
    if (present(stream)) handle = stream
    call report(mdmp_use_device_at(api, handle, site()), stat)
  end subroutine

  subroutine mdmp_choose_device(comm, api, stat)
    type(mdmp_comm), intent(in) :: comm
    integer, intent(in) :: api
    integer, intent(out), optional :: stat
    call report(mdmp_choose_device_at(comm%id, api, site()), stat)
  end subroutine

  subroutine mdmp_plan_on_device(plan, stat)
    type(mdmp_plan), intent(in) :: plan
    integer, intent(out), optional :: stat
    call report(mdmp_plan_on_device_at(plan%id, site()), stat)
  end subroutine

  ! `count` is that of one rank's part.
  subroutine mdmp_request_new(comm, kind, type, count, request, op, root, stat)
    type(mdmp_comm), intent(in) :: comm
    integer, intent(in) :: kind, type, count
    type(mdmp_request), intent(out) :: request
    integer, intent(in), optional :: op, root
    integer, intent(out), optional :: stat
    call report(mdmp_f_request_new(comm, kind, type, count, op, root, request), stat)
  end subroutine

  ! At most one of these divides the grid: `slabs`, the divided axis; `pencils`, the whole one; `parts`; or `lo` and `hi`, this
  ! rank's cells. `order` lists the axes from fastest to slowest, and padding(:, axis) lies before and after the halo.
  subroutine mdmp_layout_new(comm, shape, layout, slabs, pencils, parts, lo, hi, halo, periodic, order, padding, stat)
    type(mdmp_comm), intent(in) :: comm
    integer, intent(in) :: shape(:)
    type(mdmp_layout), intent(out) :: layout
    integer, intent(in), optional :: slabs, pencils, parts(:), lo(:), hi(:), halo(:), order(:), padding(:, :)
    logical, intent(in), optional :: periodic(:)
    integer, intent(out), optional :: stat
    type(raw_grid) :: grid
    integer :: n, axis
    n = size(shape)
    call require(n >= 1 .and. n <= 4, 'mdmp_layout_new', 'needs a grid of 1 to 4 axes.')
    call require(count([present(slabs), present(pencils), present(parts), present(lo)]) <= 1 &
                 .and. (present(lo) .eqv. present(hi)), 'mdmp_layout_new', 'takes one of slabs, pencils, parts, or lo with hi.')
    grid%axes = n
    grid%shape(:n) = shape
    grid%order(:n) = [(axis, axis=n - 1, 0, -1)]
    if (present(slabs)) call divide(SLABS_DIVISION, slabs - 1)
    if (present(pencils)) call divide(PENCILS_DIVISION, pencils - 1)
    if (present(parts)) then
      grid%division = PARTS_DIVISION
      grid%parts(:n) = each(parts)
    end if
    if (present(lo)) then
      grid%division = OWNED_DIVISION
      grid%start(:n) = each(lo) - 1
      grid%count(:n) = each(hi) - lo + 1
    end if
    if (present(halo)) grid%halo(:, :n) = spread(each(halo), 1, 2)
    if (present(periodic)) grid%periodic(:n) = each(merge(1, 0, periodic))
    if (present(order)) grid%order(n:1:-1) = each(order) - 1
    if (present(padding)) then
      call require(size(padding, 1) == 2 .and. size(padding, 2) == n, 'mdmp_layout_new', 'needs padding(2, axes).')
      grid%padding(:, :n) = padding
    end if
    call report(mdmp_layout_new_at(comm%id, grid, layout, site()), stat)
  contains
    subroutine divide(division, which)
      integer, intent(in) :: division, which
      grid%division = division
      grid%which = which
    end subroutine

    function each(values)
      integer, intent(in) :: values(:)
      integer :: each(size(values))
      call require(size(values) == n, 'mdmp_layout_new', 'needs one value for each axis in each of its lists.')
      each = values
    end function
  end subroutine

  ! The global indices of this rank's first and last cells.
  subroutine mdmp_layout_bounds(layout, lo, hi)
    type(mdmp_layout), intent(in) :: layout
    integer, intent(out) :: lo(:), hi(:)
    type(raw_block) :: own
    call require(size(lo) == size(hi) .and. size(lo) <= 4, 'mdmp_layout_bounds', 'needs one value for each axis.')
    own = mdmp_layout_block_at(layout%id, site())
    lo = int(own%start(:size(lo))) + 1
    hi = int(own%start(:size(lo)) + own%count(:size(lo)))
  end subroutine

  subroutine mdmp_halo_new(layout, type, plan, axes, faces_only, wide_faces, stat)
    type(mdmp_layout), intent(in) :: layout
    integer, intent(in) :: type
    type(mdmp_plan), intent(out) :: plan
    integer, intent(in), optional :: axes(:)
    logical, intent(in), optional :: faces_only, wide_faces
    integer, intent(out), optional :: stat
    integer :: flags
    flags = merge(FACES_ONLY_FLAG, 0, is_set(faces_only)) + merge(WIDE_FACES_FLAG, 0, is_set(wide_faces))
    if (present(axes)) then
      call require(all(axes >= 1 .and. axes <= 4), 'mdmp_halo_new', 'names an axis outside 1 to 4.')
      flags = flags + iany(shiftl(1, axes - 1))
    end if
    call report(mdmp_halo_new_at(layout%id, type, flags, plan, site()), stat)
  end subroutine

  subroutine mdmp_transpose_new(from, to, type, plan, stat)
    type(mdmp_layout), intent(in) :: from, to
    integer, intent(in) :: type
    type(mdmp_plan), intent(out) :: plan
    integer, intent(out), optional :: stat
    call report(mdmp_transpose_new_at(from%id, to%id, type, plan, site()), stat)
  end subroutine

  ! This rank owns the elements lo to hi of a vector.
  subroutine mdmp_ghosts_new(comm, type, lo, hi, needed, plan, stat)
    type(mdmp_comm), intent(in) :: comm
    integer, intent(in) :: type, lo, hi, needed(:)
    type(mdmp_plan), intent(out) :: plan
    integer, intent(out), optional :: stat
    call report(mdmp_ghosts_new_at(comm%id, type, int(lo - 1, c_size_t), int(max(hi - lo + 1, 0), c_size_t), &
                                   int(needed - 1, c_size_t), size(needed, kind=c_size_t), plan, site()), stat)
  end subroutine

  subroutine mdmp_heap_new(comm, bytes, heap, stat)
    type(mdmp_comm), intent(in) :: comm
    integer(c_int64_t), intent(in) :: bytes
    type(mdmp_heap), intent(out) :: heap
    integer, intent(out), optional :: stat
    call report(mdmp_heap_new_at(comm%id, int(bytes, c_size_t), heap, site()), stat)
  end subroutine

  subroutine mdmp_heap_alloc(heap, type, count, array, local, stat)
    type(mdmp_heap), intent(in) :: heap
    integer, intent(in) :: type, count
    type(mdmp_handle), intent(out) :: array
    logical, intent(in), optional :: local
    integer, intent(out), optional :: stat
    call report(mdmp_heap_alloc_at(heap%id, type, int(count, c_size_t), logical(is_set(local), c_bool), array, site()), stat)
  end subroutine

  subroutine free_id(id)
    integer(c_int64_t), intent(inout) :: id
    call mdmp_free_at(id, .false._c_bool, site())
    id = 0
  end subroutine

  impure elemental subroutine free_comm(comm)
    type(mdmp_comm), intent(inout) :: comm
    call free_id(comm%id)
  end subroutine

  impure elemental subroutine free_request(request)
    type(mdmp_request), intent(inout) :: request
    call free_id(request%id)
  end subroutine

  impure elemental subroutine free_layout(layout)
    type(mdmp_layout), intent(inout) :: layout
    call free_id(layout%id)
  end subroutine

  impure elemental subroutine free_plan(plan)
    type(mdmp_plan), intent(inout) :: plan
    call free_id(plan%id)
  end subroutine

  impure elemental subroutine free_heap(heap)
    type(mdmp_heap), intent(inout) :: heap
    call free_id(heap%id)
  end subroutine
end module
