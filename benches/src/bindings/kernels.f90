! The cases of mod.rs. Fortran's order reverses the axes.
subroutine from_fortran(which, steps, u, v, len) bind(C)
  use, intrinsic :: iso_c_binding, only: c_double, c_int
  use mdmp
  implicit none
  integer(c_int), value :: which, steps, len
  real(c_double) :: u(len), v(len)
  integer, parameter :: shape(3) = 256
  type(mdmp_comm), save :: comm
  type(mdmp_plan), save :: halo, transpose
  type(mdmp_layout) :: from, to, padded
  integer :: step, other
  if (comm%id == 0) then
    call mdmp_init(comm)
    call mdmp_layout_new(comm, shape, from, slabs=3)
    call mdmp_layout_new(comm, shape, to, slabs=2)
    call mdmp_layout_new(comm, shape, padded, slabs=3, halo=[1, 1, 1], periodic=[.true., .true., .true.])
    call mdmp_halo_new(padded, MDMP_DOUBLE, halo)
    call mdmp_transpose_new(from, to, MDMP_DOUBLE, transpose)
  end if
  other = 1 - mdmp_rank(comm)
  do step = 1, steps
    select case (which)
    case (0)
      call mdmp_send(comm, u, other)
      call mdmp_recv(comm, v, other)
    case (1)
      call mdmp_allreduce(comm, v, MDMP_MAX)
    case (2)
      call mdmp_exchange(halo, v)
    case default
      call mdmp_exchange(transpose, u, v)
    end select
  end do
end subroutine
