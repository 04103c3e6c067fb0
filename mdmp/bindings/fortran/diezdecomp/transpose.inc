! The arguments of the six transposes.
type(diezdecompHandle), intent(in) :: ch
type(diezdecompGridDesc), intent(inout) :: gd
type(*), dimension(..), target :: input, output, work
integer, intent(in) :: dtype
integer, intent(in), optional :: input_halo_extents(3), output_halo_extents(3), input_padding(3), output_padding(3)
integer(int64), intent(in), optional :: stream
