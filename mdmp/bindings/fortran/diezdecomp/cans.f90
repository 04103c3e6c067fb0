! diezDecomp's interface for CaNS, over its generic one. Axes and pencils count from 1, except in an order and as the index of
! an array. Programs may fill a descriptor by hand, so everything is planned at its first use, from the public components.
module diezdecomp_api_cans
  use, intrinsic :: iso_fortran_env, only: int64
  use diezdecomp_api_generic
  use mdmp_dropin, only: along_axes, cells_before, choose_grid, mdmp_rank, mdmp_size, require
  implicit none
  private :: int64, along_axes, cells_before, choose_grid, mdmp_rank, mdmp_size, require, mdmp_diezdecomp_world, &
             mdmp_diezdecomp_is_filled, mdmp_diezdecomp_complete, halo_plan, grid_of, offsets_of, check_pencil

  integer, parameter :: diezdecomp_rank_null = -1
  ! These tune diezDecomp, and mdmp ignores them.
  logical :: diezdecomp_allow_autotune_reorder = .true.
  integer :: diezdecomp_halo_mpi_mode = -1, diezdecomp_halo_autotuned_pack = -1

  type :: diezdecompHandle
    integer, private :: unused = 0
  end type

  type :: diezdecompPencilInfo
    integer :: lo(3) = 0, hi(3) = 0, shape(3) = 0, internal_order(3) = [0, 1, 2], order_halo(3) = [0, 1, 2]
    integer(int64) :: size = 0
    integer :: shape_mpi_ranks(0:2) = 0
    integer, allocatable :: mpi_ranks(:, :, :), flat_mpi_ranks(:, :)
  end type

  type :: halo_plan
    ! The pencil, the axis, the three widths, and whether it is periodic.
    integer :: key(6)
    type(diezdecomp_props_halo) :: hl
  end type

  type :: diezdecompGridDesc
    integer :: irank = -1, nproc = -1, abs_reorder(0:2, 0:2, 0:2) = -1
    type(diezdecomp_props_transp) :: obj_tr(0:2, 0:2)
    type(diezdecompPencilInfo) :: all_ap(0:2)
    integer, private :: ipencil = 0, offsets(3, 2) = 0
    type(halo_plan), allocatable, private :: halos(:)
  end type

contains

  ! `offsets` are the default for its halo updates.
  subroutine diezdecompGridDescCreate(gd, pdims, gdims, gdims_dist, axis_contiguous, periods, ipencil, offsets)
    type(diezdecompGridDesc), intent(out) :: gd
    integer :: pdims(2)
    integer, intent(in) :: gdims(3), gdims_dist(3), ipencil
    logical, intent(in) :: axis_contiguous(3), periods(3)
    integer, intent(in), optional :: offsets(3, 2)
    type(diezdecomp_parsed_mpi_ranks) :: grid
    integer :: pencil, parts(3), nth(3), lo(3), hi(3)
    gd%irank = mdmp_rank(mdmp_diezdecomp_world())
    gd%nproc = mdmp_size(mdmp_diezdecomp_world())
    gd%ipencil = ipencil
    if (present(offsets)) gd%offsets = offsets
    call choose_grid('diezdecompGridDescCreate', gd%nproc, pdims(1), pdims(2))
    do pencil = 1, 3
      parts = along_axes(pencil, pdims, 1)
      nth = along_axes(pencil, [gd%irank/pdims(2), mod(gd%irank, pdims(2))], 0)
      lo = cells_before(nth, parts, gdims_dist) + 1
      hi = merge(gdims, cells_before(nth + 1, parts, gdims_dist), nth + 1 == parts)
      call diezdecomp_track_mpi_decomp(nth, grid, gd%irank, gd%nproc)
      associate (ap => gd%all_ap(pencil - 1))
        if (axis_contiguous(pencil)) ap%internal_order = cshift([0, 1, 2], pencil - 1)
        ap%lo = lo(ap%internal_order + 1)
        ap%hi = hi(ap%internal_order + 1)
        ap%shape = ap%hi - ap%lo + 1
        ap%size = product(int(ap%shape, int64))
        ap%shape_mpi_ranks = grid%shape_mpi_ranks
        call move_alloc(grid%mpi_ranks, ap%mpi_ranks)
        call move_alloc(grid%flat_mpi_ranks, ap%flat_mpi_ranks)
      end associate
    end do
  end subroutine

  subroutine check_pencil(gd, axis)
    type(diezdecompGridDesc), intent(in) :: gd
    integer, intent(in) :: axis
    call require(axis >= 1 .and. axis <= 3, 'A call', 'names a pencil or an axis that does not exist.')
    call require(allocated(gd%all_ap(axis - 1)%flat_mpi_ranks), 'A call', 'has a grid descriptor that was never created.')
  end subroutine

  integer function diezdecompGetPencilInfo(ch, gd, ap, axis) result(status)
    type(diezdecompHandle), intent(in) :: ch
    type(diezdecompGridDesc), intent(in) :: gd
    type(diezdecompPencilInfo), intent(out) :: ap
    integer, intent(in) :: axis
    call check_pencil(gd, axis)
    ap = gd%all_ap(axis - 1)
    status = 0
  end function

  integer function diezdecompGetShiftedRank(ch, gd, axis, dim, step, periodic, rank) result(status)
    type(diezdecompHandle), intent(in) :: ch
    type(diezdecompGridDesc), intent(in) :: gd
    integer, intent(in) :: axis, dim, step
    logical, intent(in) :: periodic
    integer, intent(out) :: rank
    integer :: at(3), parts
    call check_pencil(gd, axis)
    call check_pencil(gd, dim)
    at = gd%all_ap(axis - 1)%flat_mpi_ranks(gd%irank, :)
    parts = gd%all_ap(axis - 1)%shape_mpi_ranks(dim - 1)
    at(dim) = at(dim) + step
    if (periodic) at(dim) = modulo(at(dim), parts)
    rank = diezdecomp_rank_null
    if (dim /= gd%ipencil .and. at(dim) >= 0 .and. at(dim) < parts) rank = gd%all_ap(axis - 1)%mpi_ranks(at(1), at(2), at(3))
    status = 0
  end function

  ! mdmp has its own workspace.
  integer function diezdecomp_get_workspace_size_transposes(ch, gd, wsize) result(status)
    type(diezdecompHandle), intent(in) :: ch
    type(diezdecompGridDesc), intent(in) :: gd
    integer(int64), intent(out) :: wsize
    wsize = 1
    status = 0
  end function

  integer function diezdecomp_get_workspace_size_halos(ch, gd, axis, nh_xyz, wsize) result(status)
    type(diezdecompHandle), intent(in) :: ch
    type(diezdecompGridDesc), intent(in) :: gd
    integer, intent(in) :: axis, nh_xyz(3)
    integer(int64), intent(out) :: wsize
    wsize = 1
    status = 0
  end function

  function grid_of(gd, axis) result(grid)
    type(diezdecompGridDesc), intent(in) :: gd
    integer, intent(in) :: axis
    type(diezdecomp_parsed_mpi_ranks) :: grid
    call check_pencil(gd, axis)
    allocate (grid%flat_mpi_ranks(0:gd%nproc - 1, 0:2), source=gd%all_ap(axis - 1)%flat_mpi_ranks)
  end function

  ! They count only when both are given.
  pure function offsets_of(halo, padding) result(offsets)
    integer, intent(in), optional :: halo(3), padding(3)
    integer :: offsets(3, 2)
    offsets = 0
    if (present(halo) .and. present(padding)) offsets = reshape([halo, halo + padding], [3, 2])
  end function

  ! Its pencils count from 0.
  subroutine diezdecomp_boilerplate_transpose(gd, p_in, p_out, work, ii, jj, allow_alltoallv, stream, sync, &
                                              in_halo, out_halo, in_pad, out_pad)
    type(diezdecompGridDesc), intent(inout) :: gd
    type(*), dimension(..), target :: p_in, p_out, work
    integer, intent(in) :: ii, jj
    logical, intent(in) :: allow_alltoallv, sync
    integer(int64), intent(in), optional :: stream
    integer, intent(in), optional :: in_halo(3), out_halo(3), in_pad(3), out_pad(3)
    integer, parameter :: none(3, 2) = 0
    integer(int64) :: wsize
    call check_pencil(gd, ii + 1)
    call check_pencil(gd, jj + 1)
    associate (tr => gd%obj_tr(ii, jj), from => gd%all_ap(ii), to => gd%all_ap(jj))
      if (.not. mdmp_diezdecomp_is_filled(tr)) then
        call diezdecomp_generic_fill_tr_obj(tr, grid_of(gd, ii + 1), grid_of(gd, jj + 1), from%shape, none, to%shape, none, &
                                            from%internal_order, to%internal_order, [0, 1, 2], allow_alltoallv, ii, jj, &
                                            wsize, .false.)
      end if
      call diezdecomp_transp_execute_generic_nobuf(tr, p_in, p_out, offsets_of(in_halo, in_pad), &
                                                   offsets_of(out_halo, out_pad), stream)
    end associate
    if (sync) call mdmp_diezdecomp_complete()
  end subroutine

  subroutine diezdecomp_boilerplate_halos(gd, p, work, nh_xyz, offsets, periods, dim, axis, stream, sync, print)
    type(diezdecompGridDesc), intent(inout) :: gd
    type(*), dimension(..) :: p, work
    integer, intent(in) :: nh_xyz(3), dim, axis
    integer, intent(in), optional :: offsets(3, 2)
    logical, intent(in) :: periods(3), sync
    integer(int64), intent(in), optional :: stream
    logical, intent(in), optional :: print
    type(halo_plan) :: new
    integer :: given(3, 2), nth
    integer(int64) :: wsize
    call require(rank(p) == 3 .and. dim >= 1 .and. dim <= 3, 'A halo update', 'needs an array of three axes, and one of them.')
    given = gd%offsets
    if (present(offsets)) given = offsets
    if (.not. allocated(gd%halos)) allocate (gd%halos(0))
    new%key = [axis, dim, nh_xyz, merge(1, 0, periods(dim))]
    do nth = 1, size(gd%halos)
      if (all(gd%halos(nth)%key == new%key)) exit
    end do
    if (nth > size(gd%halos)) then
      call check_pencil(gd, axis)
      call diezdecomp_generic_fill_hl_obj(new%hl, grid_of(gd, axis), shape(p), given, dim - 1, nh_xyz, &
                                          gd%all_ap(axis - 1)%order_halo, periods, wsize, 0, 0)
      gd%halos = [gd%halos, new]
    end if
    call diezdecomp_halos_execute_generic(gd%halos(nth)%hl, p, work, given(:, 1), stream)
    if (sync) call mdmp_diezdecomp_complete()
    if (present(print)) then
      if (print) call diezdecomp_summary_halo_autotuning(gd%halos(nth)%hl)
    end if
  end subroutine

  integer function diezdecompTransposeXtoY(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 0, 1, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompTransposeYtoX(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 1, 0, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompTransposeYtoZ(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 1, 2, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompTransposeZtoY(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 2, 1, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompTransposeXtoZ(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 0, 2, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompTransposeZtoX(ch, gd, input, output, work, dtype, input_halo_extents, output_halo_extents, &
                                           input_padding, output_padding, stream) result(status)
    include 'transpose.inc'
    call diezdecomp_boilerplate_transpose(gd, input, output, work, 2, 0, .true., stream, .false., &
                                          input_halo_extents, output_halo_extents, input_padding, output_padding)
    status = 0
  end function

  integer function diezdecompUpdateHalosX(ch, gd, p, work, dtype, nh_xyz, periods, dim, offsets, stream) result(status)
    include 'halos.inc'
    call diezdecomp_boilerplate_halos(gd, p, work, nh_xyz, offsets, periods, dim, 1, stream, .false.)
    status = 0
  end function

  integer function diezdecompUpdateHalosY(ch, gd, p, work, dtype, nh_xyz, periods, dim, offsets, stream) result(status)
    include 'halos.inc'
    call diezdecomp_boilerplate_halos(gd, p, work, nh_xyz, offsets, periods, dim, 2, stream, .false.)
    status = 0
  end function

  integer function diezdecompUpdateHalosZ(ch, gd, p, work, dtype, nh_xyz, periods, dim, offsets, stream) result(status)
    include 'halos.inc'
    call diezdecomp_boilerplate_halos(gd, p, work, nh_xyz, offsets, periods, dim, 3, stream, .false.)
    status = 0
  end function
end module
