/* Device pointers from C, on the test double of CUDA's driver. */
#include <mdmp.h>
#include <string.h>

#include "check.h"

int cuMemAlloc_v2(double **, size_t), cuMemcpyHtoD_v2(double *, const double *, size_t), cuStreamCreate(void **, unsigned);
int cuMemcpyDtoHAsync_v2(double *, const double *, size_t, void *stream);

int main(void) {
    mdmp_comm world;
    mdmp_layout layout;
    mdmp_plan halo;
    mdmp_token token;
    void *stream;
    CHECK(mdmp_init(&world) == MDMP_OK);
    const int rank = mdmp_rank(world), size = mdmp_size(world), left = (rank + size - 1) % size, right = (rank + 1) % size;
    const mdmp_grid grid = {.axes = 1, .shape = {(size_t)size}, .halo = {{1, 1}}, .periodic = {1}};
    CHECK(mdmp_layout_new(world, &grid, &layout) == MDMP_OK && mdmp_halo_new(layout, MDMP_DOUBLE, 0, &halo) == MDMP_OK);
    CHECK(mdmp_plan_on_device(halo) == MDMP_BAD_ARGUMENT && strstr(mdmp_error(), "mdmp_use_device"));
    CHECK(mdmp_use_device(MDMP_CUDA, NULL) == MDMP_REFUSED);
    CHECK(mdmp_choose_device(world, MDMP_CUDA) == MDMP_OK && cuStreamCreate(&stream, 1) == 0);
    CHECK(mdmp_use_device(MDMP_CUDA, stream) == MDMP_OK && mdmp_plan_on_device(halo) == MDMP_OK);

    double *u, seen[4] = {-1, rank, -1, -1};
    CHECK(cuMemAlloc_v2(&u, sizeof seen) == 0 && cuMemcpyHtoD_v2(u, seen, sizeof seen) == 0);
    mdmp_exchange_in_place(halo, u, 3, &token);
    mdmp_wait(token);
    mdmp_irecv(world, u + 3, 1, right, 0, &token);
    mdmp_send(world, u + 2, 1, left, 0);
    mdmp_wait(token);
    CHECK(cuMemcpyDtoHAsync_v2(seen, u, sizeof seen, stream) == 0);
    CHECK(seen[0] == left && seen[1] == rank && seen[2] == right && seen[3] == (right + 1) % size);

    mdmp_reverse(halo, u, 3, MDMP_SUM);
    mdmp_allreduce(world, u + 1, seen, 1, MDMP_SUM, NULL);
    CHECK(2 * seen[0] == 3 * size * (size - 1));
    mdmp_finalize();
}
