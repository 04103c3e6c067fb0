! diezDecomp's modules on arrays that OpenACC holds on the test double of CUDA's driver. The host's copies stay stale until an update.
program openacc_arrays
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use checks
  use diezdecomp_api_cans
  use mdmp, only: mdmp_allreduce, MDMP_SUM
  use diezdecomp_api_generic, only: mdmp_diezdecomp_world
  use openacc
  implicit none
  include 'mpif.h'
  integer, parameter :: n(3) = [7, 8, 11], none(3) = 0
  logical, parameter :: walls(3) = .false.
  type(diezdecompHandle) :: ch
  type(diezdecompGridDesc) :: gd
  type(diezdecompPencilInfo) :: x, y
  real(real64), allocatable :: u(:, :, :), v(:, :, :), padded(:, :, :), whole(:, :, :)
  real(real64) :: work(1), total(1)
  integer :: dims(2), status, axis, ranks, ierror

  call MPI_Init(ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  call acc_init(acc_device_nvidia)
  dims = [ranks, 1]
  call diezdecompGridDescCreate(gd, dims, n, n, [.false., .true., .true.], walls, 1)
  status = diezdecompGetPencilInfo(ch, gd, x, 1) + diezdecompGetPencilInfo(ch, gd, y, 2)
  allocate (whole, source=cells(x%lo - 1, x%hi + 1))
  allocate (u, source=whole)
  if (x%lo(2) > 1) u(:, 1, :) = 0
  if (x%hi(2) < n(2)) u(:, size(u, 2), :) = 0
  allocate (v(y%shape(1), y%shape(2), y%shape(3)), padded(y%shape(1) + 1, y%shape(2), y%shape(3)), source=-1d0)
  total = 1

  ! The copy to the device is still queued when the exchanges begin, and the one back follows them with no wait between.
  !$acc enter data create(u) copyin(v, padded, total)
  !$acc update device(u) async(1)
  do axis = 1, 3
    status = status + diezdecompUpdateHalosX(ch, gd, u, work, 0, [1, 1, 1], walls, axis, stream=1_int64)
  end do
  status = status + diezdecompTransposeXtoY(ch, gd, u, v, work, 0, [1, 1, 1], none, none, none, stream=1_int64)
  call check(all(v == -1), 'the host was written')
  !$acc update self(u, v) async(1)
  !$acc wait(1)
  call check(all(u == whole), 'halo')
  whole = reshape(v, y%shape([3, 1, 2]), order=[2, 3, 1])
  call check(all(whole == cells(y%lo([3, 1, 2]), y%hi([3, 1, 2]))), 'transpose')

  ! With no stream and other padding.
  status = status + diezdecompTransposeXtoY(ch, gd, u, padded, work, 0, [1, 1, 1], none, none, [1, 0, 0])
  !$acc host_data use_device(total)
  call mdmp_allreduce(mdmp_diezdecomp_world(), total, MDMP_SUM)
  !$acc end host_data
  !$acc exit data copyout(padded, total) delete(u, v)
  call check(all(padded(:n(2), :, :) == v) .and. all(padded(n(2) + 1, :, :) == -1) .and. status == 0, 'padding')
  call check(total(1) == ranks, 'host_data')
  call MPI_Finalize(ierror)
end program
