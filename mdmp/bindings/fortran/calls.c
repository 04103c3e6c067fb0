/* What the module mdmp binds to. Fortran passes each array as a descriptor, and an absent argument as NULL. */
#include <stdlib.h>

#include "sections.h"

/* A token or a region, with the copies that its end unpacks. */
typedef struct pending {
    uint64_t id;
    mdmp_f_copy *copies;
} pending;

typedef const CFI_cdesc_t *array;

#define ID(type, handle) ((type){*(handle)})

static int or_zero(const int *value) { return value == NULL ? 0 : *value; }

static inline void hand_over(mdmp_token started, mdmp_f_copy *copies, pending *token) {
    if (token == NULL) give_back(copies);
    else *token = (pending){started.id, copies};
}

int mdmp_f_type_of(array field) { return (int)type_of(field); }
int mdmp_f_rank(const uint64_t *comm) { return mdmp_rank_at(ID(mdmp_comm, comm), CALLER); }
int mdmp_f_size(const uint64_t *comm) { return mdmp_size_at(ID(mdmp_comm, comm), CALLER); }
double mdmp_f_wtime(const uint64_t *comm) { return mdmp_wtime_at(ID(mdmp_comm, comm), CALLER); }
void mdmp_f_abort(const uint64_t *comm, int code) { mdmp_abort_at(ID(mdmp_comm, comm), code, CALLER); }
void mdmp_f_progress(void) { mdmp_progress_at(CALLER); }
void mdmp_f_synchronize(void) { mdmp_synchronize_at(CALLER); }
void mdmp_f_finalize(void) { mdmp_finalize_at(CALLER); }

void mdmp_f_send(const uint64_t *comm, array data, int to, const int *tag, pending *token) {
    mdmp_f_copy *copies = NULL;
    mdmp_token started = {0};
    mdmp_send_at(ID(mdmp_comm, comm), borrow(data, false, &copies), to, or_zero(tag), token ? &started : NULL, CALLER);
    hand_over(started, copies, token);
}

void mdmp_f_recv(const uint64_t *comm, array data, int from, const int *tag, pending *token, mdmp_status *status) {
    mdmp_f_copy *copies = NULL;
    mdmp_token started = {0};
    mdmp_recv_at(ID(mdmp_comm, comm), borrow(data, true, &copies), from, or_zero(tag), status, token ? &started : NULL, CALLER);
    hand_over(started, copies, token);
}

void mdmp_f_wait(const pending *token) {
    mdmp_wait_at(ID(mdmp_token, &token->id), CALLER);
    give_back(token->copies);
}

bool mdmp_f_test(const pending *token) { return mdmp_test_at(ID(mdmp_token, &token->id), CALLER); }

void mdmp_f_region_begin(const uint64_t *comm, pending *region) { *region = (pending){mdmp_region_begin_at(ID(mdmp_comm, comm), CALLER).id, NULL}; }

void mdmp_f_region_send(pending *region, array data, int to, const int *tag) {
    mdmp_region_send_at(ID(mdmp_region, &region->id), borrow(data, false, &region->copies), to, or_zero(tag), CALLER);
}

void mdmp_f_region_recv(pending *region, array data, int from, const int *tag) {
    mdmp_region_recv_at(ID(mdmp_region, &region->id), borrow(data, true, &region->copies), from, or_zero(tag), CALLER);
}

void mdmp_f_region_commit(const pending *region) { mdmp_region_commit_at(ID(mdmp_region, &region->id), CALLER); }

void mdmp_f_region_end(const pending *region) {
    mdmp_region_end_at(ID(mdmp_region, &region->id), CALLER);
    give_back(region->copies);
}

/* Fortran's counts, in the elements or bytes of `buffer`. The caller frees them. */
static size_t *counts_of(array counts, array data, mdmp_comm comm, mdmp_site site) {
    if (counts == NULL) return NULL;
    const int ranks = mdmp_size_at(comm, site);
    size_t *wide = calloc((size_t)ranks, sizeof *wide);
    if (wide == NULL || counts->dim[0].extent != ranks) {
        mdmp_fail_at("A collective", "needs one count for each rank.", site);
        abort();
    }
    for (int rank = 0; rank < ranks; rank++) {
        const int count = *(const int *)(const void *)((const char *)counts->base_addr + rank * counts->dim[0].sm);
        wide[rank] = (size_t)count * (data != NULL && type_of(data) == MDMP_BYTE ? data->elem_len : 1);
    }
    return wide;
}

/* Without an output it works in place. */
static inline void collective(mdmp_collective call, const uint64_t *handle, array in, array out, array send_counts, array recv_counts,
                              pending *token, mdmp_site site) {
    const mdmp_comm comm = ID(mdmp_comm, handle);
    mdmp_f_copy *copies = NULL;
    mdmp_token started = {0};
    size_t *sent = counts_of(send_counts, in, comm, site), *received = counts_of(recv_counts, in, comm, site);
    call.input = borrow(out ? in : NULL, false, &copies);
    call.output = borrow(out ? out : in, true, &copies);
    call.send_counts = sent;
    call.recv_counts = received;
    mdmp_collective_at(comm, &call, token ? &started : NULL, site);
    if (sent != NULL) free(sent);
    if (received != NULL) free(received);
    hand_over(started, copies, token);
}

#define CALL(name, operator, from) (mdmp_collective){.kind = MDMP_KIND_##name, .op = (mdmp_op)(operator), .root = (from)}

void mdmp_f_barrier(const uint64_t *comm, pending *token) { collective(CALL(BARRIER, 0, 0), comm, NULL, NULL, NULL, NULL, token, CALLER); }

void mdmp_f_bcast(const uint64_t *comm, array data, int root, pending *token) {
    collective(CALL(BCAST, 0, root), comm, data, NULL, NULL, NULL, token, CALLER);
}

void mdmp_f_gather(const uint64_t *comm, array part, array all, int root, array counts, pending *token) {
    collective(CALL(GATHER, 0, root), comm, part, all, NULL, counts, token, CALLER);
}

void mdmp_f_scatter(const uint64_t *comm, array all, array part, int root, array counts, pending *token) {
    collective(CALL(SCATTER, 0, root), comm, all, part, counts, NULL, token, CALLER);
}

void mdmp_f_allgather(const uint64_t *comm, array part, array all, array counts, pending *token) {
    collective(CALL(ALLGATHER, 0, 0), comm, part, all, NULL, counts, token, CALLER);
}

void mdmp_f_alltoall(const uint64_t *comm, array in, array out, array send_counts, array recv_counts, pending *token) {
    collective(CALL(ALLTOALL, 0, 0), comm, in, out, send_counts, recv_counts, token, CALLER);
}

void mdmp_f_reduce(const uint64_t *comm, array data, int op, int root, pending *token) {
    collective(CALL(REDUCE, op, root), comm, data, NULL, NULL, NULL, token, CALLER);
}

void mdmp_f_allreduce(const uint64_t *comm, array data, int op, pending *token) {
    collective(CALL(ALLREDUCE, op, 0), comm, data, NULL, NULL, NULL, token, CALLER);
}

void mdmp_f_scan(const uint64_t *comm, array data, int op, pending *token) {
    collective(CALL(SCAN, op, 0), comm, data, NULL, NULL, NULL, token, CALLER);
}

void mdmp_f_exscan(const uint64_t *comm, array data, int op, pending *token) {
    collective(CALL(EXSCAN, op, 0), comm, data, NULL, NULL, NULL, token, CALLER);
}

void mdmp_f_reduce_scatter(const uint64_t *comm, array all, array part, int op, array counts, pending *token) {
    collective(CALL(REDUCE_SCATTER, op, 0), comm, all, part, NULL, counts, token, CALLER);
}

int mdmp_f_request_new(const uint64_t *comm, int kind, int type, int count, const int *op, const int *root, mdmp_request *request) {
    const mdmp_collective call = {
        .kind = (mdmp_kind)kind, .op = (mdmp_op)or_zero(op), .root = or_zero(root), .input = {NULL, (size_t)count, (mdmp_type)type}};
    return mdmp_request_new_at(ID(mdmp_comm, comm), &call, request, OUTER_CALLER);
}

/* The body of a call that has finished with its one array, `buffer`, when it returns. */
#define WITH(data, is_written, call) \
    mdmp_f_copy *copies = NULL; \
    const mdmp_buffer buffer = borrow(data, is_written, &copies); \
    call; \
    give_back(copies)

void mdmp_f_start(const uint64_t *request, array input) { WITH(input, false, mdmp_start_at(ID(mdmp_request, request), buffer, CALLER)); }
void mdmp_f_finish(const uint64_t *request, array output) { WITH(output, true, mdmp_finish_at(ID(mdmp_request, request), buffer, CALLER)); }
void mdmp_f_reverse(const uint64_t *plan, array field, int op) { WITH(field, true, mdmp_reverse_at(ID(mdmp_plan, plan), buffer, (mdmp_op)op, CALLER)); }

static inline void exchange(const uint64_t *plan, array field, array destination, pending *token, mdmp_site site) {
    mdmp_f_copy *copies = NULL;
    mdmp_token started = {0};
    const mdmp_buffer source = borrow(destination ? field : NULL, false, &copies);
    mdmp_exchange_at(ID(mdmp_plan, plan), source, borrow(destination ? destination : field, true, &copies), token ? &started : NULL, site);
    hand_over(started, copies, token);
}

void mdmp_f_exchange(const uint64_t *plan, array field, array destination, pending *token) { exchange(plan, field, destination, token, CALLER); }

/* For the drop-in modules. */
void mdmp_f_exchange_for_caller(const uint64_t *plan, array field, array destination) { exchange(plan, field, destination, NULL, OUTER_CALLER); }

mdmp_handle mdmp_f_on(const mdmp_handle *whole, int rank) { return mdmp_on_at(*whole, rank, CALLER); }

mdmp_handle mdmp_f_slice(const mdmp_handle *whole, int first, int last) {
    return mdmp_slice_at(*whole, (size_t)first - 1, last < first ? 0 : (size_t)(last - first) + 1, CALLER);
}

void mdmp_f_heap_release(const uint64_t *heap, const mdmp_handle *whole) { mdmp_heap_release_at(ID(mdmp_heap, heap), *whole, CALLER); }
void mdmp_f_put(const uint64_t *heap, array data, const mdmp_handle *to) { WITH(data, false, mdmp_put_at(ID(mdmp_heap, heap), buffer, *to, CALLER)); }
void mdmp_f_get(const uint64_t *heap, array data, const mdmp_handle *from) { WITH(data, true, mdmp_get_at(ID(mdmp_heap, heap), buffer, *from, CALLER)); }

void mdmp_f_put_signal(const uint64_t *heap, array data, const mdmp_handle *to, const mdmp_handle *flag, int increment) {
    WITH(data, false, mdmp_put_signal_at(ID(mdmp_heap, heap), buffer, *to, *flag, increment, CALLER));
}

void mdmp_f_atomic(const uint64_t *heap, int action, const mdmp_handle *word, array value, array expected) {
    WITH(value, true, mdmp_atomic_at(ID(mdmp_heap, heap), (mdmp_action)action, *word, buffer, borrow(expected, false, &copies), CALLER));
}

void mdmp_f_wait_until(const uint64_t *heap, const mdmp_handle *word, int test, int value) {
    mdmp_wait_until_at(ID(mdmp_heap, heap), *word, (mdmp_until)test, value, CALLER);
}

void mdmp_f_fence(const uint64_t *heap) { mdmp_fence_at(ID(mdmp_heap, heap), CALLER); }
void mdmp_f_quiet(const uint64_t *heap) { mdmp_quiet_at(ID(mdmp_heap, heap), CALLER); }
void mdmp_f_heap_barrier(const uint64_t *heap) { mdmp_heap_barrier_at(ID(mdmp_heap, heap), CALLER); }
