! It is built twice, for the two precisions. No other module depends on it.
module decomp_2d_constants
  implicit none
  private
  include 'mpif.h'

#ifdef SINGLE
  integer, parameter, public :: mytype = kind(0.0), real_type = MPI_REAL, complex_type = MPI_COMPLEX
#else
  integer, parameter, public :: mytype = kind(0.0d0), real_type = MPI_DOUBLE_PRECISION, complex_type = MPI_DOUBLE_COMPLEX
#endif
  integer, parameter, public :: D2D_LOG_QUIET = 0, D2D_LOG_STDOUT = 1, D2D_LOG_TOFILE = 2, D2D_LOG_TOFILE_FULL = 3
end module
