/* The cases of mod.rs. */
#include <mdmp.h>
#include <mpi.h>

static mdmp_comm comm;
static mdmp_plan halo, transpose;

static int set_up(void) {
    mdmp_grid grid = {.axes = 3, .shape = {256, 256, 256}, .division = MDMP_SLABS};
    const mdmp_grid padded_grid = {
        .axes = 3, .shape = {256, 256, 256}, .division = MDMP_SLABS, .halo = {{1, 1}, {1, 1}, {1, 1}}, .periodic = {1, 1, 1}};
    mdmp_layout from, to, padded;
    if (mdmp_attach(MPI_COMM_WORLD, &comm) || mdmp_layout_new(comm, &grid, &from)) return 1;
    grid.which = 1;
    return mdmp_layout_new(comm, &grid, &to) || mdmp_layout_new(comm, &padded_grid, &padded) ||
           mdmp_halo_new(padded, MDMP_DOUBLE, 0, &halo) || mdmp_transpose_new(from, to, MDMP_DOUBLE, &transpose);
}

void from_c(int which, int steps, double *u, double *v, int len) {
    if (comm.id == 0 && set_up()) mdmp_fail_at("", mdmp_error(), MDMP_HERE);
    const int other = 1 - mdmp_rank(comm);
    for (int step = 0; step < steps; step++) {
        switch (which) {
        case 0:
            mdmp_send(comm, u, len, other, 0);
            mdmp_recv(comm, v, len, other, 0);
            break;
        case 1: mdmp_allreduce(comm, v, v, len, MDMP_MAX, NULL); break;
        case 2: mdmp_exchange_in_place(halo, v, len, NULL); break;
        default: mdmp_exchange(transpose, u, len, v, len, NULL);
        }
    }
}
