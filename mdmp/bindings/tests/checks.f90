module checks
  implicit none
contains
  subroutine check(is_true, what)
    logical, intent(in) :: is_true
    character(*), intent(in) :: what
    if (.not. is_true) error stop what
  end subroutine

  ! A value that no other cell of a small grid has.
  elemental real(kind(0d0)) function cell(i, j, k)
    integer, intent(in) :: i, j, k
    cell = i + 100*j + 10000*k
  end function

  pure function cells(lo, hi)
    integer, intent(in) :: lo(3), hi(3)
    real(kind(0d0)) :: cells(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3))
    integer :: i, j, k
    do concurrent(i=lo(1):hi(1), j=lo(2):hi(2), k=lo(3):hi(3))
      cells(i, j, k) = cell(i, j, k)
    end do
  end function
end module
