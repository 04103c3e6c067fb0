/* mdmp.h, on any number of ranks up to 8. */
#include <complex.h>
#include <mdmp.h>
#include <mpi.h>
#include <string.h>

#include "check.h"

enum { LONG = 50000, MOST = 8 };

static mdmp_comm comm;
static int rank, size, left, right;

static void messages(void) {
    static double out[LONG], in[LONG];
    for (int i = 0; i < LONG; i++) out[i] = rank + i;
    mdmp_token token;
    mdmp_irecv(comm, in, LONG, left, 3, &token);
    mdmp_send(comm, out, LONG, right, 3);
    while (!mdmp_test(token)) continue;
    mdmp_wait(token);
    for (int i = 0; i < LONG; i++) CHECK(in[i] == left + i);

    struct pair { short a; double b; } sent[2] = {{1, rank}, {2, 0.5}}, got[3];
    mdmp_status status;
    mdmp_isend(comm, sent, 2, right, 9, &token);
    mdmp_recv_up_to(comm, got, 3, MDMP_ANY, MDMP_ANY, &status);
    mdmp_wait(token);
    CHECK(status.source == left && status.tag == 9 && status.count == sizeof sent && got[0].b == left && got[1].a == 2);
    mdmp_barrier(comm, NULL);

    int from[2] = {-1, -1};
    const mdmp_region region = mdmp_region_begin(comm);
    mdmp_region_recv(region, &from[0], 1, left, 0);
    mdmp_region_recv(region, &from[1], 1, MDMP_NOBODY, 0);
    mdmp_region_send(region, &rank, 1, right, 0);
    mdmp_region_commit(region);
    mdmp_region_end(region);
    CHECK(from[0] == left && from[1] == -1);
}

static void collectives(void) {
    const int triangle = size * (size - 1) / 2;
    int value = rank, all[MOST * MOST], each[MOST];
    double complex turn = I;
    mdmp_token token;
    mdmp_allreduce(comm, &turn, &turn, 1, MDMP_SUM, &token);
    mdmp_bcast(comm, &value, 1, size - 1, NULL);
    mdmp_wait(token);
    CHECK(value == size - 1 && cimag(turn) == size);
    mdmp_reduce(comm, &rank, &value, 1, MDMP_SUM, 0, NULL);
    CHECK(value == (rank == 0 ? triangle : size - 1));
    mdmp_scan(comm, &rank, &value, 1, MDMP_SUM, NULL);
    CHECK(value == rank * (rank + 1) / 2);
    mdmp_exscan(comm, &rank, &value, 1, MDMP_MAX, NULL);
    CHECK(rank == 0 || value == rank - 1);

    all[rank] = 10 * rank;
    mdmp_allgather(comm, &all[rank], 1, all, size, NULL);
    for (int other = 0; other < size; other++) CHECK(all[other] == 10 * other);
    mdmp_reduce_scatter(comm, all, size, &value, 1, MDMP_SUM, NULL);
    CHECK(value == 10 * rank * size);
    mdmp_alltoall(comm, all, each, size, NULL);
    for (int other = 0; other < size; other++) CHECK(each[other] == 10 * rank);
    if (rank == 0) {
        mdmp_gather(comm, &left, 1, all, size, 0, NULL);
        mdmp_scatter(comm, all, size, &value, 1, 0, NULL);
        mdmp_reduce(comm, &rank, each, 1, MDMP_MAX, 0, NULL);
        CHECK(each[0] == size - 1);
    } else {
        mdmp_gather(comm, &left, 1, NULL, 0, 0, NULL);
        mdmp_scatter(comm, NULL, 0, &value, 1, 0, NULL);
        mdmp_reduce(comm, &rank, NULL, 1, MDMP_MAX, 0, NULL);
    }
    CHECK(value == left);

    const size_t counts[MOST] = {0, 1, 2, 3, 4, 5, 6, 7};
    const mdmp_collective uneven = {
        .kind = MDMP_KIND_ALLGATHER, .input = MDMP_BUFFER(each, rank), .output = MDMP_BUFFER(all, triangle), .recv_counts = counts};
    mdmp_run(comm, &uneven, NULL);
    for (int other = 1; other < size; other++) CHECK(all[other * (other - 1) / 2] == 10 * other);

    mdmp_request sum;
    const mdmp_collective plan = {.kind = MDMP_KIND_ALLREDUCE, .op = MDMP_SUM, .input = {NULL, 1, MDMP_DOUBLE}};
    CHECK(mdmp_request_new(comm, &plan, &sum) == MDMP_OK);
    double *in = mdmp_request_input(sum), *out = mdmp_request_output(sum);
    for (int step = 0; step < 3; step++) {
        *in = step + rank;
        mdmp_start(sum);
        mdmp_finish(sum);
        CHECK(*out == step * size + triangle);
    }
    mdmp_free(sum);
}

static void plans(void) {
    mdmp_grid grid = {.axes = 2, .shape = {9, 8}, .division = MDMP_SLABS, .halo = {{1, 1}}, .periodic = {1}};
    mdmp_layout rows, columns;
    mdmp_plan halo, transpose, ghosts;
    CHECK(mdmp_layout_new(comm, &grid, &rows) == MDMP_OK);
    grid = (mdmp_grid){.axes = 2, .shape = {9, 8}, .division = MDMP_PENCILS, .order = {1, 0}};
    CHECK(mdmp_layout_new(comm, &grid, &columns) == MDMP_OK);
    CHECK(mdmp_halo_new(rows, MDMP_FLOAT, 0, &halo) == MDMP_OK && mdmp_transpose_new(rows, columns, MDMP_FLOAT, &transpose) == MDMP_OK);
    const mdmp_block a = mdmp_layout_block(rows), b = mdmp_layout_block(columns);
    float u[11 * 8];
    for (ptrdiff_t n = 0; n < a.count[0] * 8; n++) u[a.first + n] = (float)(a.start[0] * 8 + n);
    mdmp_exchange_in_place(halo, u, a.len, NULL);
    for (size_t n = 0; n < a.len; n++) CHECK(u[n] == (float)((a.start[0] * 8 + 64 + (ptrdiff_t)n) % 72));
    mdmp_token token;
    /* A test does not wait for rank 1, which starts only after it. */
    mdmp_recv(comm, &rank, 0, rank == 1 ? 0 : MDMP_NOBODY, 9);
    mdmp_exchange(transpose, u, a.len, u, b.len, &token);
    CHECK(rank != 0 || size == 1 || !mdmp_test(token));
    mdmp_send(comm, &rank, 0, rank == 0 && size > 1 ? 1 : MDMP_NOBODY, 9);
    mdmp_wait(token);
    for (ptrdiff_t j = 0; j < b.count[1]; j++) {
        for (ptrdiff_t i = 0; i < 9; i++) CHECK(u[i * b.strides[0] + j * b.strides[1]] == (float)(8 * i + b.start[1] + j));
    }

    const size_t needed[] = {(size_t)right};
    int64_t x[2] = {rank + 1, 0};
    CHECK(mdmp_ghosts_new(comm, MDMP_INT64, (size_t)rank, 1, needed, 1, &ghosts) == MDMP_OK);
    mdmp_exchange_in_place(ghosts, x, 2, NULL);
    mdmp_reverse(ghosts, x, 2, MDMP_SUM);
    CHECK(x[0] == 2 * (rank + 1) && x[1] == right + 1);

    grid.division = MDMP_PARTS;
    CHECK(mdmp_layout_new(comm, &grid, &rows) == MDMP_REFUSED && rows.id == 0);
    CHECK(strstr(mdmp_error(), "calls.c:") && strstr(mdmp_error(), "do not multiply"));
    CHECK(mdmp_halo_new(rows, MDMP_FLOAT, 0, &halo) == MDMP_BAD_ARGUMENT && strstr(mdmp_error(), "null handle"));
}

static void symmetric_memory(void) {
    mdmp_heap heap;
    mdmp_handle inbox, flag, total, own, theirs;
    CHECK(mdmp_heap_new(comm, 1 << 16, &heap) == MDMP_OK && mdmp_heap_alloc(heap, MDMP_INT32, 4, &inbox) == MDMP_OK);
    CHECK(mdmp_heap_alloc(heap, MDMP_UINT64, 1, &flag) == MDMP_OK && mdmp_heap_alloc(heap, MDMP_DOUBLE, 1, &total) == MDMP_OK);
    mdmp_put_signal(heap, &rank, 1, mdmp_slice(mdmp_on(inbox, right), 2, 1), mdmp_on(flag, right), 5);
    mdmp_wait_until(heap, mdmp_on(flag, rank), MDMP_AT_LEAST, 5);
    int got[4];
    mdmp_get(heap, got, 4, mdmp_on(inbox, rank));
    CHECK(got[1] == 0 && got[2] == left);

    double value = 0.5, expected = 7.0;
    mdmp_atomic(heap, MDMP_FETCH_ADD, mdmp_on(total, 0), &value);
    mdmp_heap_barrier(heap);
    mdmp_compare_exchange(heap, mdmp_on(total, 0), &expected, &value);
    CHECK(value == 0.5 * size);

    CHECK(mdmp_heap_alloc_local(heap, MDMP_INT32, 1, &own) == MDMP_OK);
    mdmp_send(comm, &own, 1, left, 0);
    mdmp_recv(comm, &theirs, 1, right, 0);
    mdmp_put(heap, &rank, 1, theirs);
    mdmp_heap_barrier(heap);
    mdmp_get(heap, got, 1, own);
    CHECK(got[0] == left);
    mdmp_heap_release(heap, own);
    mdmp_heap_release(heap, inbox);
    CHECK(mdmp_heap_alloc(heap, MDMP_DOUBLE, 1 << 20, &total) == MDMP_REFUSED);
}

static void attaching(void) {
    MPI_Comm half;
    mdmp_comm ours, same;
    int half_size, count = 1;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Comm_size(half, &half_size);
    CHECK(mdmp_attach(half, &ours) == MDMP_OK && mdmp_split(comm, rank % 2, -rank, &same) == MDMP_OK);
    mdmp_allreduce(ours, &count, &count, 1, MDMP_SUM, NULL);
    CHECK(count == half_size && mdmp_rank(same) == half_size - 1 - mdmp_rank(ours));
    MPI_Comm_free(&half);
    CHECK(mdmp_attach(half, &ours) == MDMP_BAD_ARGUMENT);
}

int main(void) {
    CHECK(mdmp_init(&comm) == MDMP_OK);
    rank = mdmp_rank(comm), size = mdmp_size(comm);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    CHECK(size <= MOST);
    messages();
    collectives();
    plans();
    symmetric_memory();
    attaching();
    mdmp_finalize();
    return 0;
}
