! Times transposes of 256^3 reals on 2 ranks, through 2DECOMP's interface or, with -DDIEZDECOMP, through diezDecomp's.
! Build it once with mdmpfortran and once with that library itself. It prints the median ms of each, and checks their results.
program transposes
  use, intrinsic :: iso_fortran_env, only: int64, real64
#ifdef DIEZDECOMP
  use diezdecomp_api_cans
#else
  use decomp_2d
#endif
  implicit none
  include 'mpif.h'
  integer, parameter :: n = 256, repeats = 15
  real(real64), allocatable :: u(:, :, :), v(:, :, :), first(:, :, :)
  integer :: ierror, rank

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call measure('x and y', [2, 1], 1, .false.)
  call measure('y and z', [1, 2], 2, .false.)
#ifdef DIEZDECOMP
  call measure('x and y, each along memory', [2, 1], 1, .true.)
  call measure('y and z, each along memory', [1, 2], 2, .true.)
#endif
  call MPI_Finalize(ierror)

contains

  ! There and back, between this pencil and the next.
  subroutine measure(name, given_dims, pencil, is_reordered)
    character(*), intent(in) :: name
    integer, intent(in) :: given_dims(2), pencil
    logical, intent(in) :: is_reordered
    real(real64) :: times(-5:repeats)
    integer :: dims(2), from(3), to(3), nth
#ifdef DIEZDECOMP
    type(diezdecompHandle) :: ch
    type(diezdecompGridDesc) :: gd
    real(real64), allocatable :: work(:)
    integer(int64) :: wsize
    dims = given_dims
    call diezdecompGridDescCreate(gd, dims, [n, n, n], [n, n, n], spread(is_reordered, 1, 3), spread(.false., 1, 3), 1)
    ierror = diezdecomp_get_workspace_size_transposes(ch, gd, wsize)
    allocate (work(wsize))
    from = gd%all_ap(pencil - 1)%shape
    to = gd%all_ap(pencil)%shape
#else
    dims = given_dims
    call decomp_2d_init(n, n, n, dims(1), dims(2))
    from = merge(xsize, ysize, pencil == 1)
    to = merge(ysize, zsize, pencil == 1)
#endif
    allocate (u(from(1), from(2), from(3)), v(to(1), to(2), to(3)))
    call random_number(u)
    first = u
    do nth = lbound(times, 1), repeats
      call MPI_Barrier(MPI_COMM_WORLD, ierror)
      times(nth) = MPI_Wtime()
#ifdef DIEZDECOMP
      if (pencil == 1) ierror = diezdecompTransposeXtoY(ch, gd, u, v, work, 0)
      if (pencil == 2) ierror = diezdecompTransposeYtoZ(ch, gd, u, v, work, 0)
      if (nth < 0) u = 0
      if (pencil == 1) ierror = diezdecompTransposeYtoX(ch, gd, v, u, work, 0)
      if (pencil == 2) ierror = diezdecompTransposeZtoY(ch, gd, v, u, work, 0)
#else
      if (pencil == 1) call transpose_x_to_y(u, v)
      if (pencil == 2) call transpose_y_to_z(u, v)
      if (nth < 0) u = 0
      if (pencil == 1) call transpose_y_to_x(v, u)
      if (pencil == 2) call transpose_z_to_y(v, u)
#endif
      call MPI_Barrier(MPI_COMM_WORLD, ierror)
      times(nth) = (MPI_Wtime() - times(nth))/2
    end do
    if (any(u /= first)) error stop 'the field has changed'
    nth = findloc([(count(times(1:) < times(nth)), nth=1, repeats)], (repeats - 1)/2, 1)
    if (rank == 0) print '(f8.2, 2a)', 1e3*times(nth), ' ms: ', name
    deallocate (u, v)
#ifndef DIEZDECOMP
    call decomp_2d_finalize()
#endif
  end subroutine
end program
