! mdmp for Fortran. docs/languages.md is its manual, and mdmp.h describes each call.
!
! An array may have any rank, and may be a section. Ranks count from 0, and axes and indices from 1. A constructor that fails
! ends the job, unless it is given `stat`. Then that is not 0, and mdmp_error() says why.
module mdmp
  use mdmp_calls
  use mdmp_constructors
  implicit none
end module
