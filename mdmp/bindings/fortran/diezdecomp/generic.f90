! diezDecomp's generic interface, on mdmp. Axes count from 0, and an order lists them from fastest to slowest.
!
! Arguments that only tune diezDecomp are ignored, as is `work`. A plan is made at its first use, for the offsets
! of that call. Other offsets cost a copy, since one rank cannot know that another's have changed.
module diezdecomp_api_generic
  use, intrinsic :: iso_fortran_env, only: int64
  use, intrinsic :: iso_c_binding, only: c_int, c_int64_t
  use mdmp_dropin
  implicit none
  private
  include 'mpif.h'
  public :: diezdecomp_parsed_mpi_ranks, diezdecomp_props_transp, diezdecomp_props_halo, diezdecomp_track_mpi_decomp, &
            diezdecomp_generic_fill_tr_obj, diezdecomp_transp_execute_generic_buf, diezdecomp_transp_execute_generic_nobuf, &
            diezdecomp_generic_fill_hl_obj, diezdecomp_halos_execute_generic, &
            diezdecomp_summary_transp_autotuning, diezdecomp_summary_halo_autotuning, &
            mdmp_diezdecomp_world, mdmp_diezdecomp_is_filled, mdmp_diezdecomp_complete

  ! The ranks as a Cartesian grid, in xyz order.
  type :: diezdecomp_parsed_mpi_ranks
    integer :: shape_mpi_ranks(0:2) = 0
    integer, allocatable :: mpi_ranks(:, :, :), flat_mpi_ranks(:, :)
  end type

  ! Where a box lies in an array.
  type, bind(C) :: frame
    integer(c_int) :: extents(3) = 0, start(3) = 0
  end type

  ! A box's extents, its frame in this call, and the one that its plan was made for. All follow the order of memory.
  type, bind(C) :: framed
    integer(c_int) :: box(3) = 0
    type(frame) :: own, planned
  end type

  ! One rank's array. The first four follow xyz order, and the offsets that of memory.
  type :: side
    integer :: shape(3) = 0, lo(3) = 0, hi(3) = 0, halo(3) = 0, order(3) = 0, offsets(3, 2) = 0
    type(framed) :: cells
  end type

  type :: diezdecomp_props_transp
    integer :: send_autotuned = -1, send_mode_op_simul = -1, send_mode_op_batched = -1
    integer :: recv_autotuned = -1, recv_mode_op_simul = -1, recv_mode_op_batched = -1
    type(side), private :: from, to
    type(lazy_plan), private :: plan
  end type

  type :: diezdecomp_props_halo
    type(side), private :: field
    logical, private :: periodic(3) = .false.
    type(lazy_plan), private :: plan
  end type

  type(mdmp_comm) :: attached

  interface
    integer(c_int) function api_in_use(array) bind(C, name='mdmp_f_api_in_use')
      import
      type(*), dimension(..), intent(in) :: array
    end function
    subroutine mdmp_diezdecomp_complete() bind(C, name='mdmp_f_complete_exchange')
    end subroutine
    subroutine exchange_framed(plan, api, source, from, destination, to, stream) bind(C, name='mdmp_f_exchange_framed')
      import
      type(mdmp_plan), intent(in) :: plan
      integer(c_int), value :: api
      type(*), dimension(..), intent(in), optional :: source
      type(framed), intent(in), optional :: from
      type(*), dimension(..), intent(inout) :: destination
      type(framed), intent(in) :: to
      integer(c_int64_t), intent(in), optional :: stream
    end subroutine
  end interface

contains

  ! A plan runs on the GPU if any rank is using one. Arrays on the host then pass through it. Collective.
  subroutine execute(lazy, destination, to, stream, source, from)
    type(lazy_plan), intent(inout) :: lazy
    type(*), dimension(..), target :: destination
    type(*), dimension(..), target, optional :: source
    type(framed), intent(in) :: to
    type(framed), intent(in), optional :: from
    integer(int64), intent(in), optional :: stream
    type(mdmp_plan) :: plan
    integer :: type
    type = mdmp_type_of(destination)
    plan = lazy%plans(type)
    if (plan%id == 0) then
      plan = plan_for(lazy, destination)
      associate (api => lazy%apis(type))
        api = api_in_use(destination)
        if (present(source)) api = max(api, api_in_use(source))
        call mdmp_allreduce(attached, api, MDMP_MAX)
        if (api >= 0) call mdmp_use_device(api)
        if (api >= 0) call mdmp_plan_on_device(plan)
      end associate
    end if
    call exchange_framed(plan, lazy%apis(type), source, from, destination, to, stream)
  end subroutine

  function mdmp_diezdecomp_world() result(world)
    type(mdmp_comm) :: world
    if (attached%id == 0) call mdmp_attach(MPI_COMM_WORLD, attached)
    world = attached
  end function

  logical function mdmp_diezdecomp_is_filled(tr)
    type(diezdecomp_props_transp), intent(in) :: tr
    mdmp_diezdecomp_is_filled = tr%from%order(1) /= 0
  end function

  ! Every rank's three values.
  function gathered(values) result(all)
    integer, intent(in) :: values(3)
    integer, allocatable :: all(:, :)
    allocate (all(3, mdmp_size(mdmp_diezdecomp_world())))
    call mdmp_allgather(attached, values, all)
  end function

  ! Values in the order of memory, put into xyz order.
  function in_xyz(values, order)
    integer, intent(in) :: values(3), order(3)
    integer :: in_xyz(3)
    call require(any(order == 0) .and. any(order == 1) .and. any(order == 2), 'A call', 'needs an order of the axes 0, 1 and 2.')
    in_xyz(order + 1) = values
  end function

  subroutine diezdecomp_track_mpi_decomp(lo, grid, irank, nproc, order)
    integer, intent(in) :: lo(3), irank, nproc
    type(diezdecomp_parsed_mpi_ranks), intent(out) :: grid
    integer, intent(in), optional :: order(3)
    integer, allocatable :: keys(:, :)
    logical :: is_left(nproc)
    integer :: axis, rank, key(3)
    key = lo
    if (present(order)) key = in_xyz(lo, order)
    allocate (keys, source=gathered(key))
    call require(irank == mdmp_rank(attached) .and. nproc == size(keys, 2), 'diezdecomp_track_mpi_decomp', &
                 'needs the rank and the size of MPI_COMM_WORLD.')
    allocate (grid%flat_mpi_ranks(0:nproc - 1, 0:2))
    do axis = 0, 2
      is_left = .true.
      do while (any(is_left))
        where (is_left) grid%flat_mpi_ranks(:, axis) = grid%shape_mpi_ranks(axis)
        is_left = keys(axis + 1, :) > minval(keys(axis + 1, :), is_left)
        grid%shape_mpi_ranks(axis) = grid%shape_mpi_ranks(axis) + 1
      end do
    end do
    associate (parts => grid%shape_mpi_ranks, at => grid%flat_mpi_ranks)
      call require(product(int(parts, int64)) == nproc, 'diezdecomp_track_mpi_decomp', 'finds that the ranks form no full grid.')
      allocate (grid%mpi_ranks(0:parts(0) - 1, 0:parts(1) - 1, 0:parts(2) - 1), source=-1)
      do rank = 0, nproc - 1
        grid%mpi_ranks(at(rank, 0), at(rank, 1), at(rank, 2)) = rank
      end do
    end associate
    call require(all(grid%mpi_ranks >= 0), 'diezdecomp_track_mpi_decomp', 'finds two ranks in one place.')
  end subroutine

  ! Finds a rank's box by adding up the sizes of those before it. Collective.
  function side_of(grid, shape, offsets, halo, order) result(it)
    type(diezdecomp_parsed_mpi_ranks), intent(in) :: grid
    integer, intent(in) :: shape(3), offsets(3, 2), halo(3), order(3)
    type(side) :: it
    integer, allocatable :: sizes(:, :), along(:)
    integer :: axis, rank, own(3)
    call require(allocated(grid%flat_mpi_ranks), 'A call', 'needs a grid from diezdecomp_track_mpi_decomp.')
    it%cells%box = shape - sum(offsets, 2)
    own = in_xyz(it%cells%box, order) - 2*halo
    call require(all(own >= 0) .and. all(offsets >= 0), 'A call', 'has a shape that is smaller than its halos and offsets.')
    allocate (sizes, source=gathered(own))
    do axis = 1, 3
      associate (at => grid%flat_mpi_ranks(:, axis - 1))
        allocate (along(0:maxval(at)))
        do rank = 1, size(at)
          along(at(rank)) = sizes(axis, rank)
        end do
        it%shape(axis) = sum(along)
        it%lo(axis) = sum(along(:at(mdmp_rank(attached) + 1) - 1)) + 1
        deallocate (along)
      end associate
    end do
    it%hi = it%lo + own - 1
    it%halo = halo
    it%order = order + 1
    it%offsets = offsets
  end function

  ! Takes note of this call's offsets, and makes the layout if it is the first.
  subroutine place(it, layout, offsets, periodic)
    type(side), intent(inout) :: it
    type(mdmp_layout), intent(inout) :: layout
    integer, intent(in), optional :: offsets(3, 2)
    logical, intent(in), optional :: periodic(3)
    integer :: given(3, 2), padding(2, 3)
    call require(it%order(1) /= 0, 'A call', 'is given an object that has not been filled.')
    given = it%offsets
    if (present(offsets)) given = offsets
    call require(all(given >= 0), 'A call', 'has a negative offset, or an array that is too small.')
    it%cells%own = frame(it%cells%box + sum(given, 2), given(:, 1))
    if (layout%id /= 0) return
    it%cells%planned = it%cells%own
    padding(:, it%order) = transpose(given)
    call mdmp_layout_new(attached, it%shape, layout, lo=it%lo, hi=it%hi, halo=it%halo, periodic=periodic, order=it%order, &
                         padding=padding)
  end subroutine

  subroutine forget(plan)
    type(lazy_plan), intent(inout) :: plan
    call mdmp_free(plan%plans)
    call mdmp_free(plan%from)
    call mdmp_free(plan%to)
  end subroutine

  subroutine diezdecomp_generic_fill_tr_obj(tr, grid_in, grid_out, shape_in, offsets_in, shape_out, offsets_out, order_in, &
                                            order_out, wire_order, allow_alltoallv, ii, jj, wsize, allow_autotune_reorder, stream)
    type(diezdecomp_props_transp), intent(inout) :: tr
    type(diezdecomp_parsed_mpi_ranks), intent(in) :: grid_in, grid_out
    integer, intent(in) :: shape_in(3), offsets_in(3, 2), shape_out(3), offsets_out(3, 2), order_in(3), order_out(3)
    integer, intent(in) :: wire_order(3), ii, jj
    logical, intent(in) :: allow_alltoallv, allow_autotune_reorder
    integer(int64), intent(out) :: wsize
    integer(int64), intent(in), optional :: stream
    call forget(tr%plan)
    tr%from = side_of(grid_in, shape_in, offsets_in, [0, 0, 0], order_in)
    tr%to = side_of(grid_out, shape_out, offsets_out, [0, 0, 0], order_out)
    wsize = 1
  end subroutine

  subroutine diezdecomp_transp_execute_generic_nobuf(tr, p_in, p_out, offset_3x2_in, offset_3x2_out, stream)
    type(diezdecomp_props_transp), intent(inout) :: tr
    type(*), dimension(..), target :: p_in, p_out
    integer, intent(in), optional :: offset_3x2_in(3, 2), offset_3x2_out(3, 2)
    integer(int64), intent(in), optional :: stream
    call place(tr%from, tr%plan%from, offset_3x2_in)
    call place(tr%to, tr%plan%to, offset_3x2_out)
    call execute(tr%plan, p_out, tr%to%cells, stream, p_in, tr%from%cells)
  end subroutine

  subroutine diezdecomp_transp_execute_generic_buf(tr, p_in, p_out, work, offset_3x2_in, offset_3x2_out, stream)
    type(diezdecomp_props_transp), intent(inout) :: tr
    type(*), dimension(..), target :: p_in, p_out, work
    integer, intent(in), optional :: offset_3x2_in(3, 2), offset_3x2_out(3, 2)
    integer(int64), intent(in), optional :: stream
    call diezdecomp_transp_execute_generic_nobuf(tr, p_in, p_out, offset_3x2_in, offset_3x2_out, stream)
  end subroutine

  subroutine diezdecomp_generic_fill_hl_obj(hl, grid, shape, offsets, ii, nh_xyz, order, periodic, wsize, mpi_mode, pack_mode)
    type(diezdecomp_props_halo), intent(inout) :: hl
    type(diezdecomp_parsed_mpi_ranks), intent(in) :: grid
    integer, intent(in) :: shape(3), offsets(3, 2), ii, nh_xyz(3), order(3), mpi_mode, pack_mode
    logical, intent(in) :: periodic(3)
    integer(int64), intent(out) :: wsize
    call require(ii >= 0 .and. ii <= 2, 'diezdecomp_generic_fill_hl_obj', 'needs an axis from 0 to 2.')
    call forget(hl%plan)
    hl%field = side_of(grid, shape, offsets, nh_xyz, order)
    hl%periodic = periodic .and. [0, 1, 2] == ii
    hl%plan%axis = ii + 1
    wsize = 1
  end subroutine

  subroutine diezdecomp_halos_execute_generic(hl, p, work, offset3_start, stream)
    type(diezdecomp_props_halo), intent(inout) :: hl
    type(*), dimension(..) :: p, work
    integer, intent(in), optional :: offset3_start(3)
    integer(int64), intent(in), optional :: stream
    integer :: offsets(3, 2)
    offsets = hl%field%offsets
    if (present(offset3_start)) offsets(:, 1) = offset3_start
    if (rank(p) == 3) offsets(:, 2) = shape(p) - offsets(:, 1) - hl%field%cells%box
    call place(hl%field, hl%plan%from, offsets, hl%periodic)
    call execute(hl%plan, p, hl%field%cells, stream)
  end subroutine

  subroutine diezdecomp_summary_transp_autotuning(tr)
    type(diezdecomp_props_transp), intent(in) :: tr
    if (mdmp_rank(mdmp_diezdecomp_world()) == 0) print '(a, 3(1x, i0))', 'mdmp does not tune its transpose of', tr%from%shape
  end subroutine

  subroutine diezdecomp_summary_halo_autotuning(hl)
    type(diezdecomp_props_halo), intent(in) :: hl
    if (mdmp_rank(mdmp_diezdecomp_world()) == 0) print '(a, 3(1x, i0))', 'mdmp does not tune its halo of', hl%field%shape
  end subroutine
end module
