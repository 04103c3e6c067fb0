/* The kernels that the double knows, compiled for the CPU from their real sources. */
#include "double.h"

static _Thread_local unsigned place[2];

#define THREADS 1
#define KERNEL static
#define ON_CHIP static _Thread_local
#define THREAD 0u
#define BLOCK place[0]
#define FIELD place[1]
#define BARRIER (void)0
#define UNROLL
#define PAIR(nth) (void *)a[nth], a[nth + 1]
#define RUNNER(bytes) \
    static void copy##bytes(const uint64_t *a, unsigned x, unsigned y) { \
        place[0] = x, place[1] = y; \
        mdmp_copy##bytes((void *)a[0], a[1], a[2], a[3], a[4], PAIR(5), PAIR(7), PAIR(9), PAIR(11), PAIR(13), PAIR(15), PAIR(17), PAIR(19), PAIR(21)); \
    }

#define WORD_BYTES 1
#include "mdmp-rt/device/src/kernel.h"
#undef WORD_BYTES
#define WORD_BYTES 2
#include "mdmp-rt/device/src/kernel.h"
#undef WORD_BYTES
#define WORD_BYTES 4
#include "mdmp-rt/device/src/kernel.h"
#undef WORD_BYTES
#define WORD_BYTES 8
#include "mdmp-rt/device/src/kernel.h"
#undef WORD_BYTES
#define WORD_BYTES 16
#include "mdmp-rt/device/src/kernel.h"

RUNNER(1)
RUNNER(2)
RUNNER(4)
RUNNER(8)
RUNNER(16)

static _Thread_local uint64_t cell;
#define CELL cell
#include "examples/wave3d_gpu/stencil.h"

static void wave(const uint64_t *a, unsigned x, unsigned y) {
    (void)y;
    for (cell = x * 128u; cell < (x + 1) * 128u; cell++) leapfrog((void *)a[0], (void *)a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

const kernel kernels[] = {{"mdmp_copy1", 23, copy1}, {"mdmp_copy2", 23, copy2}, {"mdmp_copy4", 23, copy4}, {"mdmp_copy8", 23, copy8},
                          {"mdmp_copy16", 23, copy16}, {"leapfrog", 8, wave}, {NULL, 0, NULL}};
