! The parts of mdmp.h that mdmp's Fortran modules call for themselves.
module mdmp_raw
  use, intrinsic :: iso_c_binding
  use mdmp_calls
  implicit none

  ! A null place has mdmp look up the stack for the program's line.
  type, bind(C) :: site
    type(c_ptr) :: place = c_null_ptr
    integer(c_int) :: line = 0
  end type

  integer, parameter :: SLABS_DIVISION = 1, PENCILS_DIVISION = 2, PARTS_DIVISION = 3, OWNED_DIVISION = 4
  integer, parameter :: FACES_ONLY_FLAG = 16, WIDE_FACES_FLAG = 32

  type, bind(C) :: raw_grid
    integer(c_int) :: axes = 0, division = 0, which = 0
    integer(c_size_t) :: shape(4) = 0, parts(4) = 0, start(4) = 0, count(4) = 0, order(4) = 0, halo(2, 4) = 0, padding(2, 4) = 0
    integer(c_int) :: periodic(4) = 0
  end type

  type, bind(C) :: raw_block
    integer(c_size_t) :: start(4), count(4), strides(4), first, len
  end type

  interface
    type(c_ptr) function raw_error() bind(C, name='mdmp_error')
      import
    end function
    integer(c_size_t) function strlen(text) bind(C)
      import
      type(c_ptr), value :: text
    end function
    subroutine mdmp_fail_at(name, what, at) bind(C)
      import
      character(kind=c_char), intent(in) :: name(*), what(*)
      type(site), value :: at
    end subroutine
    subroutine mdmp_free_at(id, may_be_stale, at) bind(C)
      import
      integer(c_int64_t), value :: id
      logical(c_bool), value :: may_be_stale
      type(site), value :: at
    end subroutine
    integer(c_int) function mdmp_init_at(world, at) bind(C)
      import
      type(mdmp_comm), intent(out) :: world
      type(site), value :: at
    end function
    integer(c_int) function mdmp_attach_at(handle, comm, at) bind(C)
      import
      integer(c_int), value :: handle
      type(mdmp_comm), intent(out) :: comm
      type(site), value :: at
    end function
    integer(c_int) function mdmp_split_at(comm, color, key, part, at) bind(C)
      import
      integer(c_int64_t), value :: comm
      integer(c_int), value :: color, key
      type(mdmp_comm), intent(out) :: part
      type(site), value :: at
    end function
    integer(c_int) function mdmp_f_request_new(comm, kind, type, count, op, root, request) bind(C)
      import
      type(mdmp_comm), intent(in) :: comm
      integer(c_int), value :: kind, type, count
      integer(c_int), intent(in), optional :: op, root
      type(mdmp_request), intent(out) :: request
    end function
    integer(c_int) function mdmp_layout_new_at(comm, grid, layout, at) bind(C)
      import
      integer(c_int64_t), value :: comm
      type(raw_grid), intent(in) :: grid
      type(mdmp_layout), intent(out) :: layout
      type(site), value :: at
    end function
    type(raw_block) function mdmp_layout_block_at(layout, at) bind(C)
      import
      integer(c_int64_t), value :: layout
      type(site), value :: at
    end function
    integer(c_int) function mdmp_halo_new_at(layout, type, flags, plan, at) bind(C)
      import
      integer(c_int64_t), value :: layout
      integer(c_int), value :: type, flags
      type(mdmp_plan), intent(out) :: plan
      type(site), value :: at
    end function
    integer(c_int) function mdmp_transpose_new_at(from, to, type, plan, at) bind(C)
      import
      integer(c_int64_t), value :: from, to
      integer(c_int), value :: type
      type(mdmp_plan), intent(out) :: plan
      type(site), value :: at
    end function
    integer(c_int) function mdmp_ghosts_new_at(comm, type, start, count, needed, needed_count, plan, at) bind(C)
      import
      integer(c_int64_t), value :: comm
      integer(c_int), value :: type
      integer(c_size_t), value :: start, count, needed_count
      integer(c_size_t), intent(in) :: needed(*)
      type(mdmp_plan), intent(out) :: plan
      type(site), value :: at
    end function
    integer(c_int) function mdmp_use_device_at(api, stream, at) bind(C)
      import
      integer(c_int), value :: api
      integer(c_intptr_t), value :: stream
      type(site), value :: at
    end function
    integer(c_int) function mdmp_choose_device_at(comm, api, at) bind(C)
      import
      integer(c_int64_t), value :: comm
      integer(c_int), value :: api
      type(site), value :: at
    end function
    integer(c_int) function mdmp_plan_on_device_at(plan, at) bind(C)
      import
      integer(c_int64_t), value :: plan
      type(site), value :: at
    end function
    integer(c_int) function mdmp_heap_new_at(comm, bytes, heap, at) bind(C)
      import
      integer(c_int64_t), value :: comm
      integer(c_size_t), value :: bytes
      type(mdmp_heap), intent(out) :: heap
      type(site), value :: at
    end function
    integer(c_int) function mdmp_heap_alloc_at(heap, type, count, is_local, array, at) bind(C)
      import
      integer(c_int64_t), value :: heap
      integer(c_int), value :: type
      integer(c_size_t), value :: count
      logical(c_bool), value :: is_local
      type(mdmp_handle), intent(out) :: array
      type(site), value :: at
    end function
  end interface

contains

  ! Ends the job with "NAME at FILE:LINE WHAT", unless all is well.
  subroutine require(is_well, name, what)
    logical, intent(in) :: is_well
    character(*), intent(in) :: name, what
    if (.not. is_well) call mdmp_fail_at(name//c_null_char, what//c_null_char, site())
  end subroutine
end module
