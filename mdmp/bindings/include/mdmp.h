/* mdmp for C. docs/languages.md is its manual.
 *
 * Each call is a macro, which adds the caller's file and line and calls the function of that name with `_at`.
 * A pointer and a count name a buffer, whose type comes from the pointer. A call that makes something returns 0, or else a
 * code, and mdmp_error() says why. Any other mistake ends the job with a report. Only the thread that started MPI may call.
 */
#ifndef MDMP_H
#define MDMP_H

#include "mdmp_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Handles. Zeros make a null one. Each is checked at every use. */
typedef struct mdmp_comm { uint64_t id; } mdmp_comm;
typedef struct mdmp_token { uint64_t id; } mdmp_token;
typedef struct mdmp_region { uint64_t id; } mdmp_region;
typedef struct mdmp_request { uint64_t id; } mdmp_request;
typedef struct mdmp_layout { uint64_t id; } mdmp_layout;
typedef struct mdmp_plan { uint64_t id; } mdmp_plan;
typedef struct mdmp_heap { uint64_t id; } mdmp_heap;

enum {
    MDMP_OK,
    /* This rank's argument is wrong. It has not taken part, so other ranks may be waiting. */
    MDMP_BAD_ARGUMENT,
    /* From a collective call, every rank gets this one, with the same message. */
    MDMP_REFUSED
};

/* The message of the latest error. It lasts until the next. */
const char *mdmp_error(void);

/* Frees any of those handles, and involves no other rank. A token or a region is completed first. Null does nothing. */
#define mdmp_free(handle) mdmp_free_at((handle).id, false, MDMP_HERE)
void mdmp_free_at(uint64_t id, bool may_be_stale, mdmp_site);

/* ---- Starting and ending ---- */

/* Starts MPI unless it is running, and gives the communicator of all ranks. */
#define mdmp_init(world) mdmp_init_at(world, MDMP_HERE)
/* Completes and frees everything, and finalises MPI if mdmp_init started it. */
#define mdmp_finalize() mdmp_finalize_at(MDMP_HERE)
/* In place of those two, for a program that has started MPI: the ranks of an MPI_Comm, or of its Fortran handle. Collective. */
#define mdmp_attach(mpi_comm, comm) mdmp_attach_at(MPI_Comm_c2f(mpi_comm), comm, MDMP_HERE)
#define mdmp_attach_fortran(handle, comm) mdmp_attach_at(handle, comm, MDMP_HERE)
/* As MPI_Comm_split. A negative colour gives a null handle. */
#define mdmp_split(comm, color, key, part) mdmp_split_at(comm, color, key, part, MDMP_HERE)
#define mdmp_rank(comm) mdmp_rank_at(comm, MDMP_HERE)
#define mdmp_size(comm) mdmp_size_at(comm, MDMP_HERE)
#define mdmp_wtime(comm) mdmp_wtime_at(comm, MDMP_HERE)
#define mdmp_abort(comm, code) mdmp_abort_at(comm, code, MDMP_HERE)
/* Keeps transfers moving. A long loop needs it only if MPI was started below MPI_THREAD_MULTIPLE. */
#define mdmp_progress() mdmp_progress_at(MDMP_HERE)

int mdmp_init_at(mdmp_comm *world, mdmp_site);
void mdmp_finalize_at(mdmp_site);
int mdmp_attach_at(int fortran_handle, mdmp_comm *, mdmp_site);
int mdmp_split_at(mdmp_comm, int color, int key, mdmp_comm *part, mdmp_site);
int mdmp_rank_at(mdmp_comm, mdmp_site);
int mdmp_size_at(mdmp_comm, mdmp_site);
double mdmp_wtime_at(mdmp_comm, mdmp_site);
void mdmp_abort_at(mdmp_comm, int code, mdmp_site);
void mdmp_progress_at(mdmp_site);

/* ---- Messages ----
 *
 * A call with `i` before its name only starts, and writes a token. Leave its buffers alone until mdmp_wait.
 * A message must have the type and the length of its receive. A send never deadlocks.
 */

/* A peer with which nothing is exchanged; any sender or any tag. */
enum { MDMP_NOBODY = -1, MDMP_ANY = -3 };

typedef struct mdmp_status {
    int source, tag;
    /* In bytes, for a type that travels as bytes. */
    size_t count;
} mdmp_status;

#define mdmp_isend(comm, data, count, to, tag, token) mdmp_send_at(comm, MDMP_BUFFER(data, count), to, tag, token, MDMP_HERE)
#define mdmp_irecv(comm, data, count, from, tag, token) mdmp_irecv_up_to(comm, data, count, from, tag, NULL, token)
#define mdmp_send(comm, data, count, to, tag) mdmp_isend(comm, data, count, to, tag, NULL)
#define mdmp_recv(comm, data, count, from, tag) mdmp_irecv(comm, data, count, from, tag, NULL)
/* With a status, the message may be shorter. That costs a copy. */
#define mdmp_irecv_up_to(comm, data, count, from, tag, status, token) \
    mdmp_recv_at(comm, MDMP_BUFFER(data, count), from, tag, status, token, MDMP_HERE)
#define mdmp_recv_up_to(comm, data, count, from, tag, status) mdmp_irecv_up_to(comm, data, count, from, tag, status, NULL)
/* Completes an operation, and spends its token. */
#define mdmp_wait(token) mdmp_wait_at(token, MDMP_HERE)
/* Whether that would return at once. The wait must still follow. */
#define mdmp_test(token) mdmp_test_at(token, MDMP_HERE)

/* A region's short messages for one peer leave together, at its commit or its end. Its end completes them all. */
#define mdmp_region_begin(comm) mdmp_region_begin_at(comm, MDMP_HERE)
#define mdmp_region_send(region, data, count, to, tag) mdmp_region_send_at(region, MDMP_BUFFER(data, count), to, tag, MDMP_HERE)
#define mdmp_region_recv(region, data, count, from, tag) mdmp_region_recv_at(region, MDMP_BUFFER(data, count), from, tag, MDMP_HERE)
#define mdmp_region_commit(region) mdmp_region_commit_at(region, MDMP_HERE)
#define mdmp_region_end(region) mdmp_region_end_at(region, MDMP_HERE)

/* These two take their structs apart: copying one that was just written stalls the processor until the last message has left. */
void mdmp_send_parts(mdmp_comm, void *data, size_t count, mdmp_type, int to, int tag, mdmp_token *, const void *place, int line);
void mdmp_recv_parts(mdmp_comm, void *data, size_t count, mdmp_type, int from, int tag, mdmp_status *, mdmp_token *, const void *place, int line);

static inline void mdmp_send_at(mdmp_comm comm, mdmp_buffer buffer, int to, int tag, mdmp_token *token, mdmp_site site) {
    mdmp_send_parts(comm, buffer.data, buffer.count, buffer.type, to, tag, token, site.place, site.line);
}

static inline void mdmp_recv_at(mdmp_comm comm, mdmp_buffer buffer, int from, int tag, mdmp_status *status, mdmp_token *token, mdmp_site site) {
    mdmp_recv_parts(comm, buffer.data, buffer.count, buffer.type, from, tag, status, token, site.place, site.line);
}

void mdmp_wait_at(mdmp_token, mdmp_site);
bool mdmp_test_at(mdmp_token, mdmp_site);
mdmp_region mdmp_region_begin_at(mdmp_comm, mdmp_site);
void mdmp_region_send_at(mdmp_region, mdmp_buffer, int to, int tag, mdmp_site);
void mdmp_region_recv_at(mdmp_region, mdmp_buffer, int from, int tag, mdmp_site);
void mdmp_region_commit_at(mdmp_region, mdmp_site);
void mdmp_region_end_at(mdmp_region, mdmp_site);

/* ---- Collectives ----
 *
 * Each buffer has its whole length. Give one buffer twice to work in place, except in a gather or a scatter. Off the root,
 * the buffer of all parts, or of the result, may be NULL. With a token the call only starts, and with NULL it waits.
 */

typedef enum mdmp_kind {
    MDMP_KIND_BARRIER,
    MDMP_KIND_BCAST,
    MDMP_KIND_GATHER,
    MDMP_KIND_SCATTER,
    MDMP_KIND_ALLGATHER,
    MDMP_KIND_ALLTOALL,
    MDMP_KIND_REDUCE,
    MDMP_KIND_ALLREDUCE,
    MDMP_KIND_REDUCE_SCATTER,
    MDMP_KIND_SCAN,
    MDMP_KIND_EXSCAN
} mdmp_kind;

/* Any collective. Uneven parts need this form. */
typedef struct mdmp_collective {
    mdmp_kind kind;
    mdmp_op op;
    int root;
    mdmp_buffer input, output;
    /* How the input and the output divide among the ranks, in their elements or bytes. NULL is evenly. */
    const size_t *send_counts, *recv_counts;
} mdmp_collective;

#define mdmp_run(comm, collective, token) mdmp_collective_at(comm, collective, token, MDMP_HERE)
void mdmp_collective_at(mdmp_comm, const mdmp_collective *, mdmp_token *, mdmp_site);

static inline void mdmp_even_at(mdmp_comm comm, mdmp_kind kind, mdmp_op op, int root, mdmp_buffer input, mdmp_buffer output,
                                mdmp_token *token, mdmp_site site) {
    const mdmp_collective call = {kind, op, root, input, output, NULL, NULL};
    mdmp_collective_at(comm, &call, token, site);
}

#define MDMP_EVEN(comm, kind, op, root, in, in_count, out, out_count, token) \
    mdmp_even_at(comm, MDMP_KIND_##kind, op, root, MDMP_BUFFER(in, in_count), MDMP_BUFFER(out, out_count), token, MDMP_HERE)

#define mdmp_barrier(comm, token) mdmp_even_at(comm, MDMP_KIND_BARRIER, MDMP_SUM, 0, MDMP_NO_BUFFER, MDMP_NO_BUFFER, token, MDMP_HERE)
#define mdmp_bcast(comm, data, count, root, token) \
    mdmp_even_at(comm, MDMP_KIND_BCAST, MDMP_SUM, root, MDMP_NO_BUFFER, MDMP_BUFFER(data, count), token, MDMP_HERE)
#define mdmp_gather(comm, part, count, all, total, root, token) MDMP_EVEN(comm, GATHER, MDMP_SUM, root, part, count, all, total, token)
#define mdmp_scatter(comm, all, total, part, count, root, token) MDMP_EVEN(comm, SCATTER, MDMP_SUM, root, all, total, part, count, token)
#define mdmp_allgather(comm, part, count, all, total, token) MDMP_EVEN(comm, ALLGATHER, MDMP_SUM, 0, part, count, all, total, token)
#define mdmp_alltoall(comm, in, out, total, token) MDMP_EVEN(comm, ALLTOALL, MDMP_SUM, 0, in, total, out, total, token)
#define mdmp_reduce(comm, in, out, count, op, root, token) MDMP_EVEN(comm, REDUCE, op, root, in, count, out, count, token)
#define mdmp_allreduce(comm, in, out, count, op, token) MDMP_EVEN(comm, ALLREDUCE, op, 0, in, count, out, count, token)
#define mdmp_reduce_scatter(comm, all, total, part, count, op, token) MDMP_EVEN(comm, REDUCE_SCATTER, op, 0, all, total, part, count, token)
#define mdmp_scan(comm, in, out, count, op, token) MDMP_EVEN(comm, SCAN, op, 0, in, count, out, count, token)
#define mdmp_exscan(comm, in, out, count, op, token) MDMP_EVEN(comm, EXSCAN, op, 0, in, count, out, count, token)

/* A persistent collective, which owns its buffers. Of `collective`'s own it reads only the input's type and count, and the
 * count is that of one rank's part. */
#define mdmp_request_new(comm, collective, request) mdmp_request_new_at(comm, collective, request, MDMP_HERE)
/* Its buffers, which may be used while it is not active. */
#define mdmp_request_input(request) mdmp_request_buffer_at(request, false, MDMP_HERE)
#define mdmp_request_output(request) mdmp_request_buffer_at(request, true, MDMP_HERE)
#define mdmp_start(request) mdmp_start_at(request, MDMP_NO_BUFFER, MDMP_HERE)
#define mdmp_finish(request) mdmp_finish_at(request, MDMP_NO_BUFFER, MDMP_HERE)

int mdmp_request_new_at(mdmp_comm, const mdmp_collective *, mdmp_request *, mdmp_site);
void *mdmp_request_buffer_at(mdmp_request, bool is_output, mdmp_site);
/* These two also copy from and to a buffer, if they are given one. */
void mdmp_start_at(mdmp_request, mdmp_buffer input, mdmp_site);
void mdmp_finish_at(mdmp_request, mdmp_buffer output, mdmp_site);

/* ---- Grids and plans ---- */

typedef enum mdmp_division {
    MDMP_BLOCKS,  /* As compact as can be. */
    MDMP_SLABS,   /* Only the axis `which` is divided. */
    MDMP_PENCILS, /* The axis `which` is whole. */
    MDMP_PARTS,   /* Into `parts`. */
    MDMP_OWNED,   /* This rank has `count` cells from `start`. */
    MDMP_ON_RANK  /* The rank `which` has all. */
} mdmp_division;

/* Zeros are the defaults. All ranks give the same, but for `start`, `count` and `padding`. */
typedef struct mdmp_grid {
    int axes; /* 1 to 4 */
    mdmp_division division;
    int which;
    size_t shape[4], parts[4];
    ptrdiff_t start[4], count[4];
    size_t order[4];                  /* The axes from slowest to fastest in memory. The default is C's. */
    size_t halo[4][2], padding[4][2]; /* Before and after the cells. */
    int periodic[4];
} mdmp_grid;

/* This rank's cells. The one with global index i is at first + sum of (i[a] - start[a]) * strides[a], of `len` elements. */
typedef struct mdmp_block {
    ptrdiff_t start[4], count[4], strides[4], first;
    size_t len;
} mdmp_block;

/* Flags of a halo. With no axis, all are exchanged. Wide faces take the other axes' halo cells with them. */
#define MDMP_AXIS(axis) (1 << (axis))
enum { MDMP_FACES_ONLY = 16, MDMP_WIDE_FACES = 32 };

#define mdmp_layout_new(comm, grid, layout) mdmp_layout_new_at(comm, grid, layout, MDMP_HERE)
#define mdmp_layout_block(layout) mdmp_layout_block_at(layout, MDMP_HERE)
#define mdmp_halo_new(layout, type, flags, plan) mdmp_halo_new_at(layout, type, flags, plan, MDMP_HERE)
#define mdmp_transpose_new(from, to, type, plan) mdmp_transpose_new_at(from, to, type, plan, MDMP_HERE)
/* This rank owns `count` elements of a vector from `start`, and needs ghosts of those at the global indices `needed`. */
#define mdmp_ghosts_new(comm, type, start, count, needed, needed_count, plan) \
    mdmp_ghosts_new_at(comm, type, start, count, needed, needed_count, plan, MDMP_HERE)

/* Runs a plan. The two buffers may overlap. The token may be NULL. */
#define mdmp_exchange(plan, source, source_count, destination, count, token) \
    mdmp_exchange_at(plan, MDMP_BUFFER(source, source_count), MDMP_BUFFER(destination, count), token, MDMP_HERE)
/* For a halo, or ghosts that follow the owned elements. Until the wait, the owned ones may be read. */
#define mdmp_exchange_in_place(plan, field, count, token) mdmp_exchange_at(plan, MDMP_NO_BUFFER, MDMP_BUFFER(field, count), token, MDMP_HERE)
/* The same backwards: each owned element is combined with its copies. */
#define mdmp_reverse(plan, field, count, op) mdmp_reverse_at(plan, MDMP_BUFFER(field, count), op, MDMP_HERE)

int mdmp_layout_new_at(mdmp_comm, const mdmp_grid *, mdmp_layout *, mdmp_site);
mdmp_block mdmp_layout_block_at(mdmp_layout, mdmp_site);
int mdmp_halo_new_at(mdmp_layout, mdmp_type, int flags, mdmp_plan *, mdmp_site);
int mdmp_transpose_new_at(mdmp_layout from, mdmp_layout to, mdmp_type, mdmp_plan *, mdmp_site);
int mdmp_ghosts_new_at(mdmp_comm, mdmp_type, size_t start, size_t count, const size_t *needed, size_t needed_count, mdmp_plan *, mdmp_site);
void mdmp_exchange_at(mdmp_plan, mdmp_buffer source, mdmp_buffer destination, mdmp_token *, mdmp_site);
void mdmp_reverse_at(mdmp_plan, mdmp_buffer field, mdmp_op, mdmp_site);

/* ---- GPUs ----
 *
 * Once a device is named, sends, receives, collectives and plans take its pointers as they take the host's. Receives
 * with a status, persistent requests and the heap refuse them. Work is ordered on the stream that was named last.
 */

typedef enum mdmp_api { MDMP_CUDA, MDMP_HIP } mdmp_api;

/* Names this thread's current device, and a cudaStream_t or hipStream_t of it. Call it again to change the stream. */
#define mdmp_use_device(api, stream) mdmp_use_device_at(api, stream, MDMP_HERE)
/* Makes a device current, by this rank's place on its node, and names it with its default stream. Collective. */
#define mdmp_choose_device(comm, api) mdmp_choose_device_at(comm, api, MDMP_HERE)
/* Has a plan run on that device from now on. Collective. */
#define mdmp_plan_on_device(plan) mdmp_plan_on_device_at(plan, MDMP_HERE)
/* Waits for the stream. */
#define mdmp_synchronize() mdmp_synchronize_at(MDMP_HERE)

int mdmp_use_device_at(mdmp_api, void *stream, mdmp_site);
int mdmp_choose_device_at(mdmp_comm, mdmp_api, mdmp_site);
int mdmp_plan_on_device_at(mdmp_plan, mdmp_site);
void mdmp_synchronize_at(mdmp_site);

/* ---- Symmetric memory ---- */

/* Names some elements of a heap. It means the same on every rank, so it may be sent. */
typedef struct mdmp_handle {
    uint64_t bits[4];
    mdmp_type type;
} mdmp_handle;

typedef enum mdmp_action { MDMP_LOAD, MDMP_STORE, MDMP_SWAP, MDMP_FETCH_ADD, MDMP_COMPARE_EXCHANGE } mdmp_action;
typedef enum mdmp_until { MDMP_EQUAL, MDMP_NOT_EQUAL, MDMP_AT_LEAST, MDMP_AT_MOST } mdmp_until;

#define mdmp_heap_new(comm, bytes, heap) mdmp_heap_new_at(comm, bytes, heap, MDMP_HERE)
/* An array of zeros on every rank, which is collective, or on this one alone. Releasing each is the same. */
#define mdmp_heap_alloc(heap, type, count, array) mdmp_heap_alloc_at(heap, type, count, false, array, MDMP_HERE)
#define mdmp_heap_alloc_local(heap, type, count, array) mdmp_heap_alloc_at(heap, type, count, true, array, MDMP_HERE)
#define mdmp_heap_release(heap, array) mdmp_heap_release_at(heap, array, MDMP_HERE)
/* One rank's part of a collective array; some of a handle's elements. */
#define mdmp_on(array, rank) mdmp_on_at(array, rank, MDMP_HERE)
#define mdmp_slice(handle, start, count) mdmp_slice_at(handle, start, count, MDMP_HERE)
/* The buffer is as long as the handle. Other ranks are sure to see a put after mdmp_quiet or mdmp_heap_barrier. */
#define mdmp_put(heap, data, count, to) mdmp_put_at(heap, MDMP_BUFFER(data, count), to, MDMP_HERE)
#define mdmp_get(heap, data, count, from) mdmp_get_at(heap, MDMP_BUFFER(data, count), from, MDMP_HERE)
/* A put, and once that has landed, an addition to an integer on the same rank. */
#define mdmp_put_signal(heap, data, count, to, flag, increment) mdmp_put_signal_at(heap, MDMP_BUFFER(data, count), to, flag, increment, MDMP_HERE)
/* `*value` is the operand, and then the word's former value, except after a store. */
#define mdmp_atomic(heap, action, word, value) mdmp_atomic_at(heap, action, word, MDMP_BUFFER(value, 1), MDMP_NO_BUFFER, MDMP_HERE)
#define mdmp_compare_exchange(heap, word, expected, value) \
    mdmp_atomic_at(heap, MDMP_COMPARE_EXCHANGE, word, MDMP_BUFFER(value, 1), MDMP_BUFFER(expected, 1), MDMP_HERE)
/* Waits for an integer on this rank. */
#define mdmp_wait_until(heap, word, test, value) mdmp_wait_until_at(heap, word, test, value, MDMP_HERE)
#define mdmp_fence(heap) mdmp_fence_at(heap, MDMP_HERE)
#define mdmp_quiet(heap) mdmp_quiet_at(heap, MDMP_HERE)
#define mdmp_heap_barrier(heap) mdmp_heap_barrier_at(heap, MDMP_HERE)

int mdmp_heap_new_at(mdmp_comm, size_t bytes, mdmp_heap *, mdmp_site);
int mdmp_heap_alloc_at(mdmp_heap, mdmp_type, size_t count, bool is_local, mdmp_handle *, mdmp_site);
void mdmp_heap_release_at(mdmp_heap, mdmp_handle, mdmp_site);
mdmp_handle mdmp_on_at(mdmp_handle, int rank, mdmp_site);
mdmp_handle mdmp_slice_at(mdmp_handle, size_t start, size_t count, mdmp_site);
void mdmp_put_at(mdmp_heap, mdmp_buffer, mdmp_handle to, mdmp_site);
void mdmp_get_at(mdmp_heap, mdmp_buffer, mdmp_handle from, mdmp_site);
void mdmp_put_signal_at(mdmp_heap, mdmp_buffer, mdmp_handle to, mdmp_handle flag, int64_t increment, mdmp_site);
void mdmp_atomic_at(mdmp_heap, mdmp_action, mdmp_handle word, mdmp_buffer value, mdmp_buffer expected, mdmp_site);
void mdmp_wait_until_at(mdmp_heap, mdmp_handle word, mdmp_until, int64_t value, mdmp_site);
void mdmp_fence_at(mdmp_heap, mdmp_site);
void mdmp_quiet_at(mdmp_heap, mdmp_site);
void mdmp_heap_barrier_at(mdmp_heap, mdmp_site);

/* ---- For mdmp's own layers over this one. These may change. ---- */

/* Ends the job with "NAME at FILE:LINE WHAT", or with an empty name, just "WHAT". */
void mdmp_fail_at(const char *name, const char *what, mdmp_site);
bool mdmp_has_cuda_context(void);
bool mdmp_is_on_device(const void *);
/* Copies bytes between the host and the device, and waits. */
void mdmp_copy_at(mdmp_buffer to, mdmp_buffer from, mdmp_site);

#ifdef __cplusplus
}
#endif

#endif
