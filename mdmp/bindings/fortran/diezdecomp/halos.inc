! The arguments of the three halo updates.
type(diezdecompHandle), intent(in) :: ch
type(diezdecompGridDesc), intent(inout) :: gd
type(*), dimension(..) :: p, work
integer, intent(in) :: dtype, nh_xyz(3), dim
logical, intent(in) :: periods(3)
integer, intent(in), optional :: offsets(3, 2)
integer(int64), intent(in), optional :: stream
