! The modules mdmp_interface, decomp_2d and diezdecomp_api_cans, of which the last stands on diezdecomp_api_generic.
program dropins
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use checks
  implicit none
  include 'mpif.h'
  integer, parameter :: n(3) = [7, 8, 11]
  integer :: ierror

  call MPI_Init(ierror)
  call directives()
  call pencils()
  call pencils()
  call padded_pencils()
  call MPI_Finalize(ierror)

contains

  subroutine directives()
    use mdmp_interface
    integer :: rank, ranks, status
    integer, asynchronous :: table(2, 8)
    call mdmp_comm_init()
    rank = mdmp_get_rank(); ranks = mdmp_get_size()
    table = -1
    call mdmp_register_recv(table(2, :), 8, rank, rank - 1, 0)
    call mdmp_register_send(table(1, :), 2, rank, rank + 1, 0)
    table = rank
    status = mdmp_commit()
    call check(all(table(2, :2) == max(rank - 1, 0)) .and. all(table(2, 3:) == rank), 'commit')
    status = mdmp_allgather(table(1, :), 1, table(2, :))
    call check(table(2, ranks) == ranks - 1, 'allgather')
    call mdmp_comm_final()
  end subroutine

  subroutine pencils()
    use decomp_2d
    use decomp_2d_constants, only: mytype
    use decomp_2d_mpi, only: nrank, nproc
    real(mytype), allocatable :: x(:, :, :), y(:, :, :), z(:, :, :), wide(:, :, :)
    complex, allocatable :: a(:, :, :), b(:, :, :)
    type(decomp_info) :: other
    character(8) :: rule
    integer :: rows, columns, at(2), j
    rows = 0; columns = 0
    call decomp_2d_init(n(1), n(2), n(3), rows, columns, [.false., .true., .false.])
    call MPI_Cart_coords(DECOMP_2D_COMM_CART_X, nrank, 2, at, ierror)
    call check(rows*columns == nproc .and. columns >= rows .and. all(at == [nrank/columns, mod(nrank, columns)]), 'grid')
    call get_environment_variable('MDMP_2DECOMP_LEFTOVER', rule)
    if (rule == 'last') at(2) = columns - 1 - at(2)
    call check(xsize(3) == n(3)/columns + merge(1, 0, at(2) < mod(n(3), columns)), 'leftover')

    call alloc_x(x, .true.); call alloc_y(y); call alloc_z(z, decomp_main, opt_global=.true.)
    x(:, :, :) = real(cells(xstart, xend), mytype)
    call transpose_x_to_y(x, y)
    call transpose_y_to_z(y, z)
    call check(all(y == cells(ystart, yend)) .and. all(z == cells(zstart, zend)) .and. all(lbound(z) == zstart), 'forwards')
    call transpose_z_to_y(-z, y)
    call transpose_y_to_x(y, x)
    call check(all(x == -cells(xstart, xend)), 'backwards')

    call update_halo(z, wide, 2, opt_global=.true., opt_pencil=3)
    call check(all(lbound(wide) == zstart - [2, 2, 0]), 'bounds')
    do j = zstart(2) - 2, zend(2) + 2
      call check(wide(min(zend(1) + 2, n(1)), j, 3) == cell(min(zend(1) + 2, n(1)), modulo(j - 1, n(2)) + 1, 3), 'halo')
    end do

    call decomp_info_init(4, 9, 6, other)
    call alloc_y(a, other); call alloc_z(b, other)
    a(:, :, :) = cmplx(1, cells(other%yst, other%yen), kind(0.0))
    call transpose_y_to_z(a, b, other)
    call check(all(aimag(b) == cells(other%zst, other%zen)), 'complex')
    call decomp_2d_finalize()
  end subroutine

  subroutine padded_pencils()
    use diezdecomp_api_cans
    type(diezdecompHandle) :: ch
    type(diezdecompGridDesc) :: gd
    type(diezdecompPencilInfo) :: x, y
    real(real64), allocatable :: u(:, :, :), v(:, :, :), plain(:, :, :), whole(:, :, :), flat(:)
    real(real64) :: work(1)
    integer :: dims(2), status, axis, before, rank
    dims = 0
    call diezdecompGridDescCreate(gd, dims, n, n - [0, 0, 2], [.false., .true., .true.], [.false., .false., .false.], 1)
    status = diezdecompGetPencilInfo(ch, gd, x, 1) + diezdecompGetPencilInfo(ch, gd, y, 2)
    status = status + diezdecompGetShiftedRank(ch, gd, 1, 3, -1, .false., before)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call check(before == merge(diezdecomp_rank_null, rank - 1, x%lo(3) == 1) .and. y%shape(1) == n(2), 'descriptor')

    ! Only boundary values are set beyond each rank's cells, and one axis after another must carry them into the corners.
    allocate (whole, source=cells(x%lo - 1, x%hi + 1))
    u = whole
    if (x%lo(2) > 1) u(:, 1, :) = 0
    if (x%hi(2) < n(2)) u(:, size(u, 2), :) = 0
    if (x%lo(3) > 1) u(:, :, 1) = 0
    if (x%hi(3) < n(3)) u(:, :, size(u, 3)) = 0
    do axis = 1, 3
      status = status + diezdecompUpdateHalosX(ch, gd, u, work, 0, [1, 1, 1], [.false., .false., .false.], axis)
    end do
    call check(all(u == whole), 'wide faces')

    allocate (v(y%shape(1) + rank, y%shape(2), y%shape(3)), source=-1d0)
    status = status + diezdecompTransposeXtoY(ch, gd, u, v, work, 0, [1, 1, 1], [0, 0, 0], [0, 0, 0], [rank, 0, 0])
    whole = reshape(v(:n(2), :, :), y%shape([3, 1, 2]), order=[2, 3, 1])
    call check(all(whole == cells(y%lo([3, 1, 2]), y%hi([3, 1, 2]))) .and. all(v(n(2) + 1:, :, :) == -1), 'padding')
    ! The same plan, with offsets that change on some ranks only.
    allocate (plain(y%shape(1), y%shape(2), y%shape(3)))
    status = status + diezdecompTransposeXtoY(ch, gd, u, plain, work, 0, [1, 1, 1], input_padding=[0, 0, 0])
    call check(all(plain == v(:n(2), :, :)), 'other offsets')
    flat = [reshape(plain, [y%size]), spread(0d0, 1, int(x%size))]
    status = status + diezdecompTransposeYtoX(ch, gd, flat, flat, work, 0, stream=1_int64)
    call check(all(reshape(flat, x%shape) == cells(x%lo, x%hi)) .and. status == 0, 'in place')
  end subroutine
end program
