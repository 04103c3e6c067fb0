! 2DECOMP's interface, on mdmp. docs/languages.md lists what it has.

module decomp_2d_real32
#define ELEMENT real(kind(0.0))
#include "arrays.inc"
#undef ELEMENT
end module

module decomp_2d_real64
#define ELEMENT real(kind(0.0d0))
#include "arrays.inc"
#undef ELEMENT
end module

module decomp_2d_complex32
#define ELEMENT complex(kind(0.0))
#include "arrays.inc"
#undef ELEMENT
end module

module decomp_2d_complex64
#define ELEMENT complex(kind(0.0d0))
#include "arrays.inc"
#undef ELEMENT
end module

module decomp_2d
  use decomp_2d_grids
  use decomp_2d_real32
  use decomp_2d_real64
  use decomp_2d_complex32
  use decomp_2d_complex64
  implicit none
  private :: bounds_of, fill_halo, or_main
end module

module m_halo
  use decomp_2d, only: update_halo, halo_exchange, halo_extents_t
  implicit none
end module

! CaNS uses this module, but nothing in it.
module decomp_2d_io
  implicit none
end module
