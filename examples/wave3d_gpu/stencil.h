/* The leapfrog scheme of wave3d, for one block of cells. Each back end defines the three words in capitals. */
KERNEL void leapfrog(GLOBAL const double *u, GLOBAL double *v, size_t first, size_t di, size_t dj, size_t ni, size_t nj, size_t nk) {
    const size_t row = CELL / nk;
    if (row >= ni * nj) return;
    const size_t at = first + row / nj * di + row % nj * dj + CELL % nk;
    const double curvature = u[at - di] + u[at + di] + u[at - dj] + u[at + dj] + u[at - 1] + u[at + 1] - 6.0 * u[at];
    v[at] = 2.0 * u[at] - v[at] + 0.25 * curvature;
}
