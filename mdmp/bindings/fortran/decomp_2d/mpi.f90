module decomp_2d_mpi
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  include 'mpif.h'
  public :: decomp_2d_abort, decomp_2d_warning

  integer, public :: nrank = -1, nproc = -1, decomp_2d_comm = MPI_COMM_WORLD

  interface decomp_2d_abort
    module procedure abort_job, abort_at
  end interface
  interface decomp_2d_warning
    module procedure warn, warn_at
  end interface

contains

  function placed(file, line, message)
    character(*), intent(in) :: file, message
    integer, intent(in) :: line
    character(:), allocatable :: placed
    character(12) :: digits
    write (digits, '(i0)') line
    placed = file//':'//trim(digits)//': '//message
  end function

  subroutine abort_job(code, message)
    integer, intent(in) :: code
    character(*), intent(in) :: message
    integer :: ierror
    write (error_unit, '(a, i0, a, i0, 2a)') 'decomp_2d: rank ', nrank, ' aborts with code ', code, ': ', message
    flush (error_unit)
    ! A shell sees only the lowest byte.
    call MPI_Abort(decomp_2d_comm, merge(1, code, mod(code, 256) == 0), ierror)
  end subroutine

  subroutine abort_at(file, line, code, message)
    character(*), intent(in) :: file, message
    integer, intent(in) :: line, code
    call abort_job(code, placed(file, line, message))
  end subroutine

  subroutine warn(code, message)
    integer, intent(in) :: code
    character(*), intent(in) :: message
    if (nrank <= 0) write (error_unit, '(a, i0, 2a)') 'decomp_2d: warning ', code, ': ', message
  end subroutine

  subroutine warn_at(file, line, code, message)
    character(*), intent(in) :: file, message
    integer, intent(in) :: line, code
    call warn(code, placed(file, line, message))
  end subroutine
end module
