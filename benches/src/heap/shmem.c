/* The OpenSHMEM baseline: rank 0 works on a word of rank 1. Prints the median seconds of a put with
 * its quiet, of a get and of a fetch-add. scripts/bench builds it with oshcc. */

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 100000, REPEATS = 41 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

int main(void) {
    shmem_init();
    long *word = shmem_calloc(1, sizeof *word);
    if (shmem_my_pe() == 0) {
        double seconds[3][REPEATS];
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            long got = 0, drawn = 0;
            double began = now();
            for (long step = 1; step <= STEPS; step++) {
                shmem_long_p(word, step, 1);
                shmem_quiet();
            }
            double put = now();
            for (long step = 0; step < STEPS; step++) got += shmem_long_g(word, 1);
            double get = now();
            for (long step = 0; step < STEPS; step++) drawn = shmem_long_atomic_fetch_add(word, 1, 1);
            seconds[2][repeat] = now() - get;
            seconds[1][repeat] = get - put;
            seconds[0][repeat] = put - began;
            if (got != (long)STEPS * STEPS || drawn != 2 * STEPS - 1) shmem_global_exit(1);
        }
        printf("seconds");
        for (int kind = 0; kind < 3; kind++) {
            qsort(seconds[kind], REPEATS, sizeof(double), ascending);
            printf(" %e", seconds[kind][REPEATS / 2] / STEPS);
        }
        printf("\n");
        fflush(stdout);
    }
    shmem_barrier_all();
    shmem_finalize();
    return 0;
}
