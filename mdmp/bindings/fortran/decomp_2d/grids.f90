! 2DECOMP's pencils as layouts, with their transposes and halos.
module decomp_2d_grids
  use decomp_2d_mpi, only: nrank, nproc, decomp_2d_comm
  use mdmp_dropin
  implicit none
  private
  include 'mpif.h'
  public :: decomp_info, halo_extents_t, decomp_2d_init, decomp_2d_finalize, decomp_info_init, decomp_info_finalize, &
            transpose_x_to_y, transpose_y_to_x, transpose_y_to_z, transpose_z_to_y, halo_exchange, bounds_of, fill_halo, or_main

  type :: decomp_info
    integer, dimension(3) :: xst = 0, xen = 0, xsz = 0, yst = 0, yen = 0, ysz = 0, zst = 0, zen = 0, zsz = 0
    ! Its plans are kept apart, since a transpose may not change its decomp_info.
    integer, private :: id = 0
  end type

  ! The bounds of an array that has a halo.
  type :: halo_extents_t
    integer :: xs, xe, ys, ye, zs, ze
    type(decomp_info), private :: info
  end type
  interface halo_extents_t
    module procedure extents_of
  end interface

  type(decomp_info), public, target :: decomp_main
  integer, dimension(3), public, protected :: xstart, xend, xsize, ystart, yend, ysize, zstart, zend, zsize
  integer, public, protected :: nx_global, ny_global, nz_global
  integer, public, protected :: DECOMP_2D_COMM_CART_X, DECOMP_2D_COMM_CART_Y, DECOMP_2D_COMM_CART_Z
  ! mdmp writes no log, whatever this is.
  integer, public :: decomp_log = 0

  type :: halo_plan
    integer :: pencil, level
    type(lazy_plan) :: plan
  end type

  type :: grid_plans
    logical :: is_live = .false.
    integer :: shape(3) = 0
    type(mdmp_layout) :: pencils(3)
    type(lazy_plan) :: transposes(3, 3)
    type(halo_plan), allocatable :: halos(:)
  end type

  type(mdmp_comm) :: comm
  integer :: dims(2)
  logical :: periods(3), is_leftover_last
  type(grid_plans), allocatable :: grids(:)

contains

  ! mdmp keeps no pool of arrays, so `complex_pool` is ignored.
  subroutine decomp_2d_init(nx, ny, nz, p_row, p_col, periodic_bc, comm, complex_pool)
    integer, intent(in) :: nx, ny, nz
    integer :: p_row, p_col
    logical, intent(in), optional :: periodic_bc(3), complex_pool
    integer, intent(in), optional :: comm
    integer :: ierror
    decomp_2d_comm = MPI_COMM_WORLD
    if (present(comm)) decomp_2d_comm = comm
    periods = .false.
    if (present(periodic_bc)) periods = periodic_bc
    call begin()
    call choose_grid('decomp_2d_init', nproc, p_row, p_col)
    dims = [p_row, p_col]
    call MPI_Cart_create(decomp_2d_comm, 2, dims, periods([2, 3]), .false., DECOMP_2D_COMM_CART_X, ierror)
    call MPI_Cart_create(decomp_2d_comm, 2, dims, periods([1, 3]), .false., DECOMP_2D_COMM_CART_Y, ierror)
    call MPI_Cart_create(decomp_2d_comm, 2, dims, periods([1, 2]), .false., DECOMP_2D_COMM_CART_Z, ierror)
    call decomp_info_init(nx, ny, nz, decomp_main)
    nx_global = nx; ny_global = ny; nz_global = nz
    xstart = decomp_main%xst; xend = decomp_main%xen; xsize = decomp_main%xsz
    ystart = decomp_main%yst; yend = decomp_main%yen; ysize = decomp_main%ysz
    zstart = decomp_main%zst; zend = decomp_main%zen; zsize = decomp_main%zsz
  end subroutine

  subroutine begin()
    character(16) :: rule
    call get_environment_variable('MDMP_2DECOMP_LEFTOVER', rule)
    call require(any(rule == ['     ', 'first', 'last ']), 'decomp_2d_init', &
                 'finds that MDMP_2DECOMP_LEFTOVER is `'//trim(rule)//'`; it must be first or last.')
    is_leftover_last = rule == 'last'
    call mdmp_attach(decomp_2d_comm, comm)
    nrank = mdmp_rank(comm)
    nproc = mdmp_size(comm)
    if (.not. allocated(grids)) allocate (grids(0))
  end subroutine

  subroutine decomp_2d_finalize()
    integer :: id, ierror
    call require(comm%id /= 0, 'decomp_2d_finalize', 'comes with no decomp_2d_init before it.')
    do id = 1, size(grids)
      call free_grid(grids(id))
    end do
    call mdmp_free(comm)
    call MPI_Comm_free(DECOMP_2D_COMM_CART_X, ierror)
    call MPI_Comm_free(DECOMP_2D_COMM_CART_Y, ierror)
    call MPI_Comm_free(DECOMP_2D_COMM_CART_Z, ierror)
  end subroutine

  subroutine free_grid(grid)
    type(grid_plans), intent(inout) :: grid
    integer :: from, to, nth
    if (.not. grid%is_live) return
    do to = 1, 3
      do from = 1, 3
        call mdmp_free(grid%transposes(from, to)%plans)
      end do
    end do
    do nth = 1, size(grid%halos)
      call mdmp_free(grid%halos(nth)%plan%plans)
      call mdmp_free(grid%halos(nth)%plan%from)
    end do
    call mdmp_free(grid%pencils)
    grid%is_live = .false.
  end subroutine

  subroutine decomp_info_finalize(decomp)
    type(decomp_info), intent(inout) :: decomp
    if (decomp%id /= 0) call free_grid(grids(decomp%id))
    decomp%id = 0
  end subroutine

  subroutine pencil_bounds(shape, pencil, lo, hi, sizes)
    integer, intent(in) :: shape(3), pencil
    integer, intent(out) :: lo(3), hi(3), sizes(3)
    integer :: parts(3), nth(3)
    parts = along_axes(pencil, dims, 1)
    nth = along_axes(pencil, [nrank/dims(2), mod(nrank, dims(2))], 0)
    if (is_leftover_last) then
      lo = shape - cells_before(parts - nth, parts, shape) + 1
      hi = shape - cells_before(parts - nth - 1, parts, shape)
    else
      lo = cells_before(nth, parts, shape) + 1
      hi = cells_before(nth + 1, parts, shape)
    end if
    sizes = hi - lo + 1
  end subroutine

  function layout_of(shape, pencil, level) result(layout)
    integer, intent(in) :: shape(3), pencil, level
    type(mdmp_layout) :: layout
    integer :: lo(3), hi(3), sizes(3), halo(3)
    halo = along_axes(pencil, [level, level], 0)
    if (is_leftover_last) then
      call pencil_bounds(shape, pencil, lo, hi, sizes)
      call mdmp_layout_new(comm, shape, layout, lo=lo, hi=hi, halo=halo, periodic=periods)
    else
      call mdmp_layout_new(comm, shape, layout, parts=along_axes(pencil, dims, 1), halo=halo, periodic=periods)
    end if
  end function

  subroutine decomp_info_init(nx, ny, nz, decomp)
    integer, intent(in) :: nx, ny, nz
    type(decomp_info), intent(inout) :: decomp
    type(grid_plans) :: grid
    integer :: pencil
    call require(comm%id /= 0, 'decomp_info_init', 'comes before decomp_2d_init.')
    grid%is_live = .true.
    grid%shape = [nx, ny, nz]
    allocate (grid%halos(0))
    do pencil = 1, 3
      grid%pencils(pencil) = layout_of(grid%shape, pencil, 0)
      grid%transposes(pencil, :)%from = grid%pencils(pencil)
      grid%transposes(:, pencil)%to = grid%pencils(pencil)
    end do
    grids = [grids, grid]
    decomp%id = size(grids)
    call pencil_bounds(grid%shape, 1, decomp%xst, decomp%xen, decomp%xsz)
    call pencil_bounds(grid%shape, 2, decomp%yst, decomp%yen, decomp%ysz)
    call pencil_bounds(grid%shape, 3, decomp%zst, decomp%zen, decomp%zsz)
  end subroutine

  ! The one that is given, or else the main one. It ends the job unless that can be used.
  function or_main(decomp) result(info)
    type(decomp_info), intent(in), optional :: decomp
    type(decomp_info) :: info
    info = decomp_main
    if (present(decomp)) info = decomp
    call require(info%id /= 0, 'A call', 'has a decomp_info that was never initialised.')
    call require(grids(info%id)%is_live, 'A call', 'has a decomp_info that has been finalised.')
  end function

  subroutine transpose(from, to, src, dst, decomp)
    integer, intent(in) :: from, to
    type(*), dimension(..), intent(in) :: src
    type(*), dimension(..), intent(inout) :: dst
    type(decomp_info), intent(in), optional :: decomp
    type(decomp_info) :: info
    info = or_main(decomp)
    call exchange(plan_for(grids(info%id)%transposes(from, to), src), src, dst)
  end subroutine

  subroutine transpose_x_to_y(src, dst, decomp)
    type(*), dimension(..), intent(in) :: src
    type(*), dimension(..), intent(inout) :: dst
    type(decomp_info), intent(in), optional :: decomp
    call transpose(1, 2, src, dst, decomp)
  end subroutine

  subroutine transpose_y_to_x(src, dst, decomp)
    type(*), dimension(..), intent(in) :: src
    type(*), dimension(..), intent(inout) :: dst
    type(decomp_info), intent(in), optional :: decomp
    call transpose(2, 1, src, dst, decomp)
  end subroutine

  subroutine transpose_y_to_z(src, dst, decomp)
    type(*), dimension(..), intent(in) :: src
    type(*), dimension(..), intent(inout) :: dst
    type(decomp_info), intent(in), optional :: decomp
    call transpose(2, 3, src, dst, decomp)
  end subroutine

  subroutine transpose_z_to_y(src, dst, decomp)
    type(*), dimension(..), intent(in) :: src
    type(*), dimension(..), intent(inout) :: dst
    type(decomp_info), intent(in), optional :: decomp
    call transpose(3, 2, src, dst, decomp)
  end subroutine

  ! The first and last indices of a pencil's array, with this many more cells on both sides.
  function bounds_of(pencil, info, levels, is_global) result(bounds)
    integer, intent(in) :: pencil
    type(decomp_info), intent(in) :: info
    integer, intent(in), optional :: levels(3)
    logical, intent(in), optional :: is_global
    integer :: bounds(3, 2), starts(3, 3), sizes(3, 3)
    call require(pencil >= 1 .and. pencil <= 3, 'A call', 'needs a pencil from 1 to 3, and an array of its shape.')
    starts = reshape([info%xst, info%yst, info%zst], [3, 3])
    sizes = reshape([info%xsz, info%ysz, info%zsz], [3, 3])
    bounds(:, 1) = 1
    if (present(is_global)) then
      if (is_global) bounds(:, 1) = starts(:, pencil)
    end if
    bounds(:, 2) = bounds(:, 1) + sizes(:, pencil) - 1
    if (present(levels)) bounds = bounds + reshape([-levels, levels], [3, 2])
  end function

  function extents_of(ipencil, sizes, decomp, level, global) result(extents)
    integer, intent(in) :: ipencil, sizes(3), level
    type(decomp_info), intent(in) :: decomp
    logical, intent(in) :: global
    type(halo_extents_t) :: extents
    integer :: bounds(3, 2)
    bounds = bounds_of(ipencil, decomp)
    call require(all(sizes == bounds(:, 2)), 'halo_extents_t', 'is given sizes that are not those of its pencil.')
    bounds = bounds_of(ipencil, decomp, along_axes(ipencil, [level, level], 0), global)
    extents%xs = bounds(1, 1); extents%xe = bounds(1, 2)
    extents%ys = bounds(2, 1); extents%ye = bounds(2, 2)
    extents%zs = bounds(3, 1); extents%ze = bounds(3, 2)
    extents%info = decomp
  end function

  subroutine halo_exchange(arr, ipencil, halo_extents, level, sizes)
    type(*), dimension(..), intent(inout) :: arr
    integer, intent(in) :: ipencil, level, sizes(3)
    type(halo_extents_t), intent(in) :: halo_extents
    type(halo_extents_t) :: checked
    checked = extents_of(ipencil, sizes, or_main(halo_extents%info), level, .false.)
    call fill_halo(arr, ipencil, level, checked%info)
  end subroutine

  subroutine fill_halo(field, pencil, level, info)
    type(*), dimension(..), intent(inout) :: field
    integer, intent(in) :: pencil, level
    type(decomp_info), intent(in) :: info
    type(halo_plan) :: new
    integer :: nth
    associate (grid => grids(info%id))
      nth = findloc(grid%halos%pencil == pencil .and. grid%halos%level == level, .true., 1)
      if (nth == 0) then
        new%pencil = pencil
        new%level = level
        new%plan%from = layout_of(grid%shape, pencil, level)
        grid%halos = [grid%halos, new]
        nth = size(grid%halos)
      end if
      call exchange(plan_for(grid%halos(nth)%plan, field), field)
    end associate
  end subroutine
end module
