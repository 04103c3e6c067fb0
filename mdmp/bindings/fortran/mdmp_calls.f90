! The types, constants and calls of the module mdmp that need no Fortran of their own. mdmp.h describes each.
! Without `target`, gfortran would assume that a call has finished with its buffers when it returns.
module mdmp_calls
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_int, c_int64_t, c_null_ptr, c_ptr, c_size_t
  implicit none
  private :: c_bool, c_double, c_int, c_int64_t, c_null_ptr, c_ptr, c_size_t

  integer, parameter :: MDMP_BYTE = 1, MDMP_INT8 = 2, MDMP_INT32 = 3, MDMP_INT64 = 5, MDMP_FLOAT = 7, MDMP_DOUBLE = 8, &
                        MDMP_FLOAT_COMPLEX = 9, MDMP_DOUBLE_COMPLEX = 10
  integer, parameter :: MDMP_SUM = 0, MDMP_MAX = 1, MDMP_MIN = 2, MDMP_PROD = 3, &
                        MDMP_BIT_AND = 4, MDMP_BIT_OR = 5, MDMP_BIT_XOR = 6
  integer, parameter :: MDMP_CUDA = 0, MDMP_HIP = 1
  integer, parameter :: MDMP_NOBODY = -1, MDMP_ANY = -3
  integer, parameter :: MDMP_KIND_BARRIER = 0, MDMP_KIND_BCAST = 1, MDMP_KIND_GATHER = 2, MDMP_KIND_SCATTER = 3, &
                        MDMP_KIND_ALLGATHER = 4, MDMP_KIND_ALLTOALL = 5, MDMP_KIND_REDUCE = 6, MDMP_KIND_ALLREDUCE = 7, &
                        MDMP_KIND_REDUCE_SCATTER = 8, MDMP_KIND_SCAN = 9, MDMP_KIND_EXSCAN = 10
  integer, parameter :: MDMP_LOAD = 0, MDMP_STORE = 1, MDMP_SWAP = 2, MDMP_FETCH_ADD = 3, MDMP_COMPARE_EXCHANGE = 4
  integer, parameter :: MDMP_EQUAL = 0, MDMP_NOT_EQUAL = 1, MDMP_AT_LEAST = 2, MDMP_AT_MOST = 3

  type, bind(C) :: mdmp_comm
    integer(c_int64_t) :: id = 0
  end type
  type, bind(C) :: mdmp_request
    integer(c_int64_t) :: id = 0
  end type
  type, bind(C) :: mdmp_layout
    integer(c_int64_t) :: id = 0
  end type
  type, bind(C) :: mdmp_plan
    integer(c_int64_t) :: id = 0
  end type
  type, bind(C) :: mdmp_heap
    integer(c_int64_t) :: id = 0
  end type
  ! These two also hold the packed copies of sections that are not contiguous.
  type, bind(C) :: mdmp_token
    integer(c_int64_t) :: id = 0
    type(c_ptr) :: copies = c_null_ptr
  end type
  type, bind(C) :: mdmp_region
    integer(c_int64_t) :: id = 0
    type(c_ptr) :: copies = c_null_ptr
  end type
  type, bind(C) :: mdmp_handle
    integer(c_int64_t) :: bits(4) = 0
    integer(c_int) :: type = 0
  end type
  type, bind(C) :: mdmp_status
    integer(c_int) :: source, tag
    integer(c_size_t) :: count
  end type

  interface
    subroutine mdmp_finalize() bind(C, name='mdmp_f_finalize')
    end subroutine
    subroutine mdmp_synchronize() bind(C, name='mdmp_f_synchronize')
    end subroutine
    subroutine mdmp_progress() bind(C, name='mdmp_f_progress')
    end subroutine
    function mdmp_rank(comm) bind(C, name='mdmp_f_rank')
      import
      type(mdmp_comm), intent(in) :: comm
      integer(c_int) :: mdmp_rank
    end function
    function mdmp_size(comm) bind(C, name='mdmp_f_size')
      import
      type(mdmp_comm), intent(in) :: comm
      integer(c_int) :: mdmp_size
    end function
    function mdmp_wtime(comm) bind(C, name='mdmp_f_wtime')
      import
      type(mdmp_comm), intent(in) :: comm
      real(c_double) :: mdmp_wtime
    end function
    subroutine mdmp_abort(comm, code) bind(C, name='mdmp_f_abort')
      import
      type(mdmp_comm), intent(in) :: comm
      integer(c_int), value :: code
    end subroutine
    subroutine mdmp_send(comm, data, to, tag, token) bind(C, name='mdmp_f_send')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: data
      integer(c_int), value :: to
      integer(c_int), intent(in), optional :: tag
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    ! With a status, the message may be shorter than the array.
    subroutine mdmp_recv(comm, data, from, tag, token, status) bind(C, name='mdmp_f_recv')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: from
      integer(c_int), intent(in), optional :: tag
      type(mdmp_token), intent(out), optional :: token
      type(mdmp_status), asynchronous, target, optional :: status
    end subroutine
    subroutine mdmp_wait(token) bind(C, name='mdmp_f_wait')
      import
      type(mdmp_token), intent(in) :: token
    end subroutine
    function mdmp_test(token) bind(C, name='mdmp_f_test')
      import
      type(mdmp_token), intent(in) :: token
      logical(c_bool) :: mdmp_test
    end function
    subroutine mdmp_region_begin(comm, region) bind(C, name='mdmp_f_region_begin')
      import
      type(mdmp_comm), intent(in) :: comm
      type(mdmp_region), intent(inout) :: region
    end subroutine
    subroutine mdmp_region_send(region, data, to, tag) bind(C, name='mdmp_f_region_send')
      import
      type(mdmp_region), intent(inout) :: region
      type(*), dimension(..), intent(in), asynchronous, target :: data
      integer(c_int), value :: to
      integer(c_int), intent(in), optional :: tag
    end subroutine
    subroutine mdmp_region_recv(region, data, from, tag) bind(C, name='mdmp_f_region_recv')
      import
      type(mdmp_region), intent(inout) :: region
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: from
      integer(c_int), intent(in), optional :: tag
    end subroutine
    subroutine mdmp_region_commit(region) bind(C, name='mdmp_f_region_commit')
      import
      type(mdmp_region), intent(inout) :: region
    end subroutine
    subroutine mdmp_region_end(region) bind(C, name='mdmp_f_region_end')
      import
      type(mdmp_region), intent(inout) :: region
    end subroutine
    subroutine mdmp_barrier(comm, token) bind(C, name='mdmp_f_barrier')
      import
      type(mdmp_comm), intent(in) :: comm
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_bcast(comm, data, root, token) bind(C, name='mdmp_f_bcast')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: root
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_gather(comm, part, all, root, counts, token) bind(C, name='mdmp_f_gather')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: part
      type(*), dimension(..), intent(inout), asynchronous, target :: all
      integer(c_int), value :: root
      integer(c_int), dimension(:), intent(in), optional :: counts
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_scatter(comm, all, part, root, counts, token) bind(C, name='mdmp_f_scatter')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: all
      type(*), dimension(..), intent(inout), asynchronous, target :: part
      integer(c_int), value :: root
      integer(c_int), dimension(:), intent(in), optional :: counts
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_allgather(comm, part, all, counts, token) bind(C, name='mdmp_f_allgather')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: part
      type(*), dimension(..), intent(inout), asynchronous, target :: all
      integer(c_int), dimension(:), intent(in), optional :: counts
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_alltoall(comm, input, output, send_counts, recv_counts, token) bind(C, name='mdmp_f_alltoall')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: input
      type(*), dimension(..), intent(inout), asynchronous, target :: output
      integer(c_int), dimension(:), intent(in), optional :: send_counts, recv_counts
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    ! These four work in place.
    subroutine mdmp_reduce(comm, data, op, root, token) bind(C, name='mdmp_f_reduce')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: op, root
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_allreduce(comm, data, op, token) bind(C, name='mdmp_f_allreduce')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: op
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_scan(comm, data, op, token) bind(C, name='mdmp_f_scan')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: op
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_exscan(comm, data, op, token) bind(C, name='mdmp_f_exscan')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      integer(c_int), value :: op
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_reduce_scatter(comm, all, part, op, counts, token) bind(C, name='mdmp_f_reduce_scatter')
      import
      type(mdmp_comm), intent(in) :: comm
      type(*), dimension(..), intent(in), asynchronous, target :: all
      type(*), dimension(..), intent(inout), asynchronous, target :: part
      integer(c_int), value :: op
      integer(c_int), dimension(:), intent(in), optional :: counts
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    ! A persistent request copies its input at its start, and its output at its finish.
    subroutine mdmp_start(request, input) bind(C, name='mdmp_f_start')
      import
      type(mdmp_request), intent(in) :: request
      type(*), dimension(..), intent(in), asynchronous, target, optional :: input
    end subroutine
    subroutine mdmp_finish(request, output) bind(C, name='mdmp_f_finish')
      import
      type(mdmp_request), intent(in) :: request
      type(*), dimension(..), intent(inout), asynchronous, target, optional :: output
    end subroutine
    ! Without a destination it works in place.
    subroutine mdmp_exchange(plan, field, destination, token) bind(C, name='mdmp_f_exchange')
      import
      type(mdmp_plan), intent(in) :: plan
      type(*), dimension(..), asynchronous, target :: field
      type(*), dimension(..), intent(inout), asynchronous, target, optional :: destination
      type(mdmp_token), intent(out), optional :: token
    end subroutine
    subroutine mdmp_reverse(plan, field, op) bind(C, name='mdmp_f_reverse')
      import
      type(mdmp_plan), intent(in) :: plan
      type(*), dimension(..), intent(inout), asynchronous, target :: field
      integer(c_int), value :: op
    end subroutine
    ! Such as MDMP_DOUBLE.
    function mdmp_type_of(field) bind(C, name='mdmp_f_type_of')
      import
      type(*), dimension(..), intent(in), asynchronous, target :: field
      integer(c_int) :: mdmp_type_of
    end function
    function mdmp_on(array, rank) bind(C, name='mdmp_f_on')
      import
      type(mdmp_handle), intent(in) :: array
      integer(c_int), value :: rank
      type(mdmp_handle) :: mdmp_on
    end function
    function mdmp_slice(array, first, last) bind(C, name='mdmp_f_slice')
      import
      type(mdmp_handle), intent(in) :: array
      integer(c_int), value :: first, last
      type(mdmp_handle) :: mdmp_slice
    end function
    subroutine mdmp_heap_release(heap, array) bind(C, name='mdmp_f_heap_release')
      import
      type(mdmp_heap), intent(in) :: heap
      type(mdmp_handle), intent(in) :: array
    end subroutine
    subroutine mdmp_put(heap, data, to) bind(C, name='mdmp_f_put')
      import
      type(mdmp_heap), intent(in) :: heap
      type(*), dimension(..), intent(in), asynchronous, target :: data
      type(mdmp_handle), intent(in) :: to
    end subroutine
    subroutine mdmp_get(heap, data, from) bind(C, name='mdmp_f_get')
      import
      type(mdmp_heap), intent(in) :: heap
      type(*), dimension(..), intent(inout), asynchronous, target :: data
      type(mdmp_handle), intent(in) :: from
    end subroutine
    subroutine mdmp_put_signal(heap, data, to, flag, increment) bind(C, name='mdmp_f_put_signal')
      import
      type(mdmp_heap), intent(in) :: heap
      type(*), dimension(..), intent(in), asynchronous, target :: data
      type(mdmp_handle), intent(in) :: to, flag
      integer(c_int), value :: increment
    end subroutine
    subroutine mdmp_atomic(heap, action, word, value, expected) bind(C, name='mdmp_f_atomic')
      import
      type(mdmp_heap), intent(in) :: heap
      integer(c_int), value :: action
      type(mdmp_handle), intent(in) :: word
      type(*), dimension(..), intent(inout), asynchronous, target :: value
      type(*), dimension(..), intent(in), asynchronous, target, optional :: expected
    end subroutine
    subroutine mdmp_wait_until(heap, word, test, value) bind(C, name='mdmp_f_wait_until')
      import
      type(mdmp_heap), intent(in) :: heap
      type(mdmp_handle), intent(in) :: word
      integer(c_int), value :: test, value
    end subroutine
    subroutine mdmp_fence(heap) bind(C, name='mdmp_f_fence')
      import
      type(mdmp_heap), intent(in) :: heap
    end subroutine
    subroutine mdmp_quiet(heap) bind(C, name='mdmp_f_quiet')
      import
      type(mdmp_heap), intent(in) :: heap
    end subroutine
    subroutine mdmp_heap_barrier(heap) bind(C, name='mdmp_f_heap_barrier')
      import
      type(mdmp_heap), intent(in) :: heap
    end subroutine
  end interface
end module
