! MDMP's directives, on mdmp. docs/languages.md says how they behave without MDMP's compiler pass.
module mdmp_interface
  use, intrinsic :: iso_c_binding, only: c_double, c_int
  use mdmp_calls, only: MDMP_SUM, MDMP_MAX, MDMP_MIN, MDMP_PROD
  implicit none
  private :: c_double, c_int

  integer, parameter :: MDMP_IGNORE = -2

  interface
    subroutine mdmp_comm_init() bind(C, name='mdmp_i_comm_init')
    end subroutine
    subroutine mdmp_comm_final() bind(C, name='mdmp_i_comm_final')
    end subroutine
    subroutine mdmp_comm_sync() bind(C, name='mdmp_i_comm_sync')
    end subroutine
    subroutine mdmp_commregion_begin() bind(C, name='mdmp_i_commregion_begin')
    end subroutine
    subroutine mdmp_commregion_end() bind(C, name='mdmp_i_commregion_end')
    end subroutine
    function mdmp_get_rank() bind(C, name='mdmp_i_get_rank')
      import
      integer(c_int) :: mdmp_get_rank
    end function
    function mdmp_get_size() bind(C, name='mdmp_i_get_size')
      import
      integer(c_int) :: mdmp_get_size
    end function
    function mdmp_commit() bind(C, name='mdmp_i_commit')
      import
      integer(c_int) :: mdmp_commit
    end function
    function mdmp_wtime() bind(C, name='mdmp_i_wtime')
      import
      real(c_double) :: mdmp_wtime
    end function
    subroutine mdmp_abort(code) bind(C, name='mdmp_i_abort')
      import
      integer(c_int), value :: code
    end subroutine
    subroutine mdmp_set_debug(on) bind(C, name='mdmp_i_set_debug')
      import
      integer(c_int), value :: on
    end subroutine
    function mdmp_send(buf, count, sender, dest, tag) bind(C, name='mdmp_i_send')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: buf
      integer(c_int), value :: count, sender, dest, tag
      integer(c_int) :: mdmp_send
    end function
    subroutine mdmp_register_send(buf, count, sender, dest, tag) bind(C, name='mdmp_i_register_send')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: buf
      integer(c_int), value :: count, sender, dest, tag
    end subroutine
    function mdmp_recv(buf, count, receiver, src, tag) bind(C, name='mdmp_i_recv')
      import
      type(*), dimension(..), intent(inout), asynchronous, target :: buf
      integer(c_int), value :: count, receiver, src, tag
      integer(c_int) :: mdmp_recv
    end function
    subroutine mdmp_register_recv(buf, count, receiver, src, tag) bind(C, name='mdmp_i_register_recv')
      import
      type(*), dimension(..), intent(inout), asynchronous, target :: buf
      integer(c_int), value :: count, receiver, src, tag
    end subroutine
    function mdmp_reduce(in, out, count, root, op) bind(C, name='mdmp_i_reduce')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int), value :: count, root, op
      integer(c_int) :: mdmp_reduce
    end function
    subroutine mdmp_register_reduce(in, out, count, root, op) bind(C, name='mdmp_i_register_reduce')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int), value :: count, root, op
    end subroutine
    function mdmp_allreduce(in, out, count, op) bind(C, name='mdmp_i_allreduce')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int), value :: count, op
      integer(c_int) :: mdmp_allreduce
    end function
    subroutine mdmp_register_allreduce(in, out, count, op) bind(C, name='mdmp_i_register_allreduce')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int), value :: count, op
    end subroutine
    function mdmp_gather(in, count, out, root) bind(C, name='mdmp_i_gather')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      integer(c_int), value :: count, root
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int) :: mdmp_gather
    end function
    subroutine mdmp_register_gather(in, count, out, root) bind(C, name='mdmp_i_register_gather')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      integer(c_int), value :: count, root
      type(*), dimension(..), intent(inout), asynchronous, target :: out
    end subroutine
    function mdmp_allgather(in, count, out) bind(C, name='mdmp_i_allgather')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      integer(c_int), value :: count
      type(*), dimension(..), intent(inout), asynchronous, target :: out
      integer(c_int) :: mdmp_allgather
    end function
    subroutine mdmp_register_allgather(in, count, out) bind(C, name='mdmp_i_register_allgather')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: in
      integer(c_int), value :: count
      type(*), dimension(..), intent(inout), asynchronous, target :: out
    end subroutine
    function mdmp_bcast(buf, count, root) bind(C, name='mdmp_i_bcast')
      import
      type(*), dimension(..), intent(inout), asynchronous, target :: buf
      integer(c_int), value :: count, root
      integer(c_int) :: mdmp_bcast
    end function
    subroutine mdmp_register_bcast(buf, count, root) bind(C, name='mdmp_i_register_bcast')
      import
      type(*), dimension(..), intent(inout), asynchronous, target :: buf
      integer(c_int), value :: count, root
    end subroutine
  end interface
end module
