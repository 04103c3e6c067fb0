/* A test double of CUDA's driver and HIP's runtime. It is no back end, and what passes on it has not run on a GPU.
 *
 * It is stricter than they are. The host faults on its memory. A stream runs nothing until somebody waits for it, or has
 * asked twice. A stale handle, or a call with the wrong context, ends the process.
 */
#ifndef DOUBLE_H
#define DOUBLE_H

#include <stddef.h>
#include <stdint.h>

/* Runs one block of a kernel, with one thread. Each argument is a number of 64 bits. */
typedef void block_runner(const uint64_t *arguments, unsigned x, unsigned y);

typedef struct kernel {
    const char *name;
    int arguments;
    block_runner *run;
} kernel;

/* The last has no name. */
extern const kernel kernels[];

/* The address at which the host can reach device memory, or NULL if it is none. */
void *double_reach(const void *address, size_t bytes);
int cuCtxGetCurrent(void **context);

#endif
