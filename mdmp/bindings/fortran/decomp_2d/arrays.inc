! The calls that allocate, for arrays of ELEMENT.
  use decomp_2d_grids
  use mdmp_dropin, only: along_axes
  implicit none
  private
  public :: alloc_x, alloc_y, alloc_z, update_halo

  interface alloc_x
    module procedure x_of_main, x_of
  end interface
  interface alloc_y
    module procedure y_of_main, y_of
  end interface
  interface alloc_z
    module procedure z_of_main, z_of
  end interface
  interface update_halo
    module procedure halo_of_main, halo_of
  end interface

contains

  subroutine make(var, bounds)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    integer, intent(in) :: bounds(3, 2)
    if (allocated(var)) deallocate (var)
    allocate (var(bounds(1, 1):bounds(1, 2), bounds(2, 1):bounds(2, 2), bounds(3, 1):bounds(3, 2)))
  end subroutine

  subroutine x_of(var, decomp, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    type(decomp_info), intent(in) :: decomp
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call make(var, bounds_of(1, or_main(decomp), opt_levels, opt_global))
  end subroutine

  subroutine x_of_main(var, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call x_of(var, decomp_main, opt_global, opt_levels)
  end subroutine

  subroutine y_of(var, decomp, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    type(decomp_info), intent(in) :: decomp
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call make(var, bounds_of(2, or_main(decomp), opt_levels, opt_global))
  end subroutine

  subroutine y_of_main(var, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call y_of(var, decomp_main, opt_global, opt_levels)
  end subroutine

  subroutine z_of(var, decomp, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    type(decomp_info), intent(in) :: decomp
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call make(var, bounds_of(3, or_main(decomp), opt_levels, opt_global))
  end subroutine

  subroutine z_of_main(var, opt_global, opt_levels)
    ELEMENT, allocatable, intent(inout) :: var(:, :, :)
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_levels(3)
    call z_of(var, decomp_main, opt_global, opt_levels)
  end subroutine

  ! Beyond a wall, the halo is zero.
  subroutine halo_of(in, out, level, decomp, opt_global, opt_pencil)
    ELEMENT, intent(in) :: in(:, :, :)
    ELEMENT, allocatable, intent(inout) :: out(:, :, :)
    integer, intent(in) :: level
    type(decomp_info), intent(in) :: decomp
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_pencil
    logical :: fits(3)
    integer :: pencil, own(3, 2)
    fits = [all(shape(in) == decomp%xsz), all(shape(in) == decomp%ysz), all(shape(in) == decomp%zsz)]
    if (present(opt_pencil)) fits = fits .and. [1, 2, 3] == opt_pencil
    pencil = findloc(fits, .true., 1)
    own = bounds_of(pencil, or_main(decomp), is_global=opt_global)
    call make(out, bounds_of(pencil, decomp, along_axes(pencil, [level, level], 0), opt_global))
    out = 0
    out(own(1, 1):own(1, 2), own(2, 1):own(2, 2), own(3, 1):own(3, 2)) = in
    call fill_halo(out, pencil, level, decomp)
  end subroutine

  subroutine halo_of_main(in, out, level, opt_global, opt_pencil)
    ELEMENT, intent(in) :: in(:, :, :)
    ELEMENT, allocatable, intent(inout) :: out(:, :, :)
    integer, intent(in) :: level
    logical, intent(in), optional :: opt_global
    integer, intent(in), optional :: opt_pencil
    call halo_of(in, out, level, decomp_main, opt_global, opt_pencil)
  end subroutine
