! The module mdmp, on any number of ranks up to 6.
program arrays
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use checks
  use mdmp
  implicit none
  type(mdmp_comm) :: comm
  integer :: rank, ranks, left, right

  call mdmp_init(comm)
  rank = mdmp_rank(comm); ranks = mdmp_size(comm)
  left = modulo(rank - 1, ranks); right = modulo(rank + 1, ranks)
  call sections()
  call a_wait_may_change_a_scalar()
  call collectives()
  call plans()
  call symmetric_memory()
  call mdmp_finalize()

contains

  subroutine sections()
    real(real64), asynchronous :: u(6, 5, 4)
    real(real64) :: expected(6, 5, 4)
    type(mdmp_token) :: token
    type(mdmp_region) :: region
    type(mdmp_status) :: status
    character(8) :: word
    u = cells([1, 1, 1], [6, 5, 4]) + 0.125*rank
    expected = u
    expected(6, :, ::2) = u(1, 5:1:-1, 1:2) + 0.125*(left - rank)
    expected(2:3, 2, 4) = u(4, 4, 3:4) + 0.125*(right - rank)
    call mdmp_recv(comm, u(6, :, ::2), left, token=token)
    call mdmp_send(comm, u(1, 5:1:-1, 1:2), right)
    call mdmp_wait(token)
    call mdmp_region_begin(comm, region)
    call mdmp_region_recv(region, u(2:3, 2, 4), right, 1)
    call mdmp_region_recv(region, u(5:ranks - 6, 1, 1), right, 2)
    call mdmp_region_send(region, u(4, 4, 3:4), left, 1)
    call mdmp_region_send(region, u(1, 1:0, :), left, 2)
    call mdmp_region_end(region)
    call check(all(u == expected), 'sections')

    word = '........'
    call mdmp_send(comm, 'mesh', right, tag=7)
    call mdmp_recv(comm, word, MDMP_ANY, 7, status=status)
    call check(word == 'mesh....' .and. status%source == left .and. status%count == 4, 'status')
  end subroutine

  ! The optimiser must not keep its value across the wait.
  subroutine a_wait_may_change_a_scalar()
    integer, asynchronous :: got
    type(mdmp_token) :: token
    call mdmp_recv(comm, got, left, 3, token)
    got = -1
    call mdmp_barrier(comm)
    call mdmp_send(comm, rank, right, 3)
    call mdmp_wait(token)
    call check(got == left, 'scalar')
  end subroutine

  subroutine collectives()
    integer :: table(2, ranks), list(ranks*(ranks - 1)/2), other, nth, total
    complex :: turn
    type(mdmp_request) :: request
    table = rank
    call mdmp_allreduce(comm, table(2, :), MDMP_MAX)
    call check(all(table(1, :) == rank) .and. all(table(2, :) == ranks - 1), 'allreduce')
    call mdmp_alltoall(comm, table(1, :), table(2, :))
    call check(all(table(2, :) == [(other, other=0, ranks - 1)]), 'alltoall')
    call mdmp_allgather(comm, table(1, :rank), list, counts=table(2, :))
    call check(all(list == [((other, nth=1, other), other=0, ranks - 1)]), 'allgather')
    turn = (0, 1)
    call mdmp_scan(comm, turn, MDMP_PROD)
    call check(turn == (0, 1)**(rank + 1), 'scan')
    call mdmp_request_new(comm, MDMP_KIND_ALLREDUCE, MDMP_INT32, 1, request, op=MDMP_SUM)
    do nth = 1, 2
      call mdmp_start(request, nth)
      call mdmp_finish(request, total)
      call check(total == nth*ranks, 'request')
    end do
    call mdmp_free(request)
    call mdmp_request_new(comm, MDMP_KIND_REDUCE, MDMP_INT32, 1, request, op=MDMP_SUM, root=0)
    call mdmp_start(request, 1)
    call mdmp_finish(request, total)
    call check(total == merge(ranks, 2*ranks, rank == 0), 'rooted request')
    call mdmp_free(request)
  end subroutine

  subroutine plans()
    type(mdmp_layout) :: x, z
    type(mdmp_plan) :: halo, transpose, ghosts
    real(real64), allocatable :: u(:, :, :), w(:, :, :)
    integer :: lo(3), hi(3), stat, ghost
    call mdmp_layout_new(comm, [5, 6, 7], x, slabs=3, halo=[0, 0, 1])
    call mdmp_layout_new(comm, [5, 6, 7], z, pencils=3, order=[3, 1, 2])
    call mdmp_halo_new(x, MDMP_DOUBLE, halo)
    call mdmp_transpose_new(x, z, MDMP_DOUBLE, transpose)
    call mdmp_layout_bounds(x, lo, hi)
    u = cells(lo - [0, 0, 1], hi + [0, 0, 1])
    w = u
    if (rank > 0) u(:, :, 1) = 0
    if (rank < ranks - 1) u(:, :, size(u, 3)) = 0
    call mdmp_exchange(halo, u)
    call check(all(u == w), 'halo')
    call mdmp_layout_bounds(z, lo, hi)
    deallocate (w)
    allocate (w(7, lo(1):hi(1), lo(2):hi(2)))
    call mdmp_exchange(transpose, u, w)
    call check(all(reshape(w, hi - lo + 1, order=[3, 1, 2]) == cells(lo, hi)), 'transpose')

    call mdmp_ghosts_new(comm, MDMP_INT32, rank + 1, rank + 1, [right + 1], ghosts)
    call mdmp_exchange(ghosts, rank, ghost)
    call check(ghost == right, 'ghosts')
    call mdmp_layout_new(comm, [5, 6, 7], x, parts=[7, 1, 1], stat=stat)
    call check(stat /= 0, 'stat')
    call check(index(mdmp_error(), 'do not multiply') > 0, 'error')
  end subroutine

  subroutine symmetric_memory()
    type(mdmp_heap) :: heap
    type(mdmp_handle) :: array
    integer :: got(2, 2), one
    call mdmp_heap_new(comm, 4096_int64, heap)
    call mdmp_heap_alloc(heap, MDMP_INT32, 2, array)
    call mdmp_put(heap, rank, mdmp_slice(mdmp_on(array, right), 2, 2))
    one = 1
    call mdmp_atomic(heap, MDMP_FETCH_ADD, mdmp_slice(mdmp_on(array, left), 1, 1), one)
    call mdmp_heap_barrier(heap)
    call mdmp_get(heap, got(1, :), mdmp_on(array, rank))
    call check(all(got(1, :) == [1, left]) .and. one == 0, 'heap')
  end subroutine
end program
