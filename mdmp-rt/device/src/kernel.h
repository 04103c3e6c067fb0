/* The one kernel, for CUDA, HIP and OpenCL. It copies the boxes of a table between some fields and a message.
 *
 * This text is read once for each WORD_BYTES, the size of what a thread moves at a time. table.rs writes the table, and
 * describes it. A block of threads takes one tile of one box, in one field. After a change, run scripts/check-kernels --write.
 */
#ifndef MDMP_KERNEL_ONCE
#define MDMP_KERNEL_ONCE

#if defined(__OPENCL_VERSION__)
typedef ulong u64;
typedef long i64;
#define WIDEST ulong2
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
#define GLOBAL __global
#define ON_CHIP __local
#define THREAD get_local_id(0)
#define BLOCK get_group_id(0)
#define FIELD get_group_id(1)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#else
typedef unsigned long long u64;
typedef long long i64;
typedef u64 widest __attribute__((vector_size(16)));
#define WIDEST widest
#define GLOBAL
#endif

#if defined(__NVPTX__) || defined(__CUDA__) || defined(__HIP__)
#define KERNEL extern "C" __attribute__((global)) __attribute__((launch_bounds(THREADS)))
#define ON_CHIP __attribute__((shared))
#if defined(__HIP__)
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define FIELD __builtin_amdgcn_workgroup_id_y()
#define BARRIER __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#else
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define FIELD __nvvm_read_ptx_sreg_ctaid_y()
#define BARRIER __nvvm_bar_sync(0)
#endif
#endif

#ifndef UNROLL
#define UNROLL _Pragma("unroll")
#endif
#define JOINED(name, bytes) name##bytes
#define NAMED(name, bytes) JOINED(name, bytes)
#define WORD1 unsigned char
#define WORD2 unsigned short
#define WORD4 unsigned
#define WORD8 u64
#define WORD16 WIDEST
#define WORD NAMED(WORD, WORD_BYTES)
#define TILE (WORD_BYTES < 4 ? 2048 : 16384 / WORD_BYTES)
#define TURNS (TILE / THREADS)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
/* A gap after each row keeps a column in different banks. */
#define SPREAD(nth) ((nth) + ((nth) >> (bits[0] < 4 ? 4 : bits[0])))

enum { FROM, TO, LEG_START, LEG_LEN, LIST, CELL_WORDS, IS_TURNED, IS_WITHIN, FIRST_AXIS };
enum { LEN, BITS, TILES, FROM_STEP, TO_STEP, AXIS_SIZE };
enum { AXES = 6, BOX_SIZE = FIRST_AXIS + AXES * AXIS_SIZE };

/* OpenCL's buffers have no addresses, so each comes with an offset. */
#define ARRAY(name) GLOBAL WORD *name, u64 name##_at
#define PICK(nth, name) (field == (nth)) ? name + name##_at:
#endif

KERNEL void NAMED(mdmp_copy, WORD_BYTES)(GLOBAL const u64 *table, u64 first_block, u64 first_field, u64 fields, u64 packs, ARRAY(message),
                                         ARRAY(f0), ARRAY(f1), ARRAY(f2), ARRAY(f3), ARRAY(f4), ARRAY(f5), ARRAY(f6), ARRAY(f7)) {
    ON_CHIP WORD tile[TILE + TILE / 16];
    const unsigned thread = THREAD, field = FIELD, boxes = (unsigned)table[0];
    const u64 block = first_block + BLOCK;

    unsigned low = 0;
    for (unsigned high = boxes; high - low > 1;) {
        const unsigned middle = (low + high) / 2;
        if (table[1 + middle] <= block) low = middle;
        else high = middle;
    }
    GLOBAL const u64 *box = table + 1 + boxes + (u64)low * BOX_SIZE;
    unsigned rest = (unsigned)(block - table[1 + low]);

    GLOBAL WORD *cells = PICK(1, f1) PICK(2, f2) PICK(3, f3) PICK(4, f4) PICK(5, f5) PICK(6, f6) PICK(7, f7) f0 + f0_at;
    GLOBAL WORD *part = message + message_at + box[LEG_START] * fields + box[LEG_LEN] * (first_field + field);
    GLOBAL const WORD *from = (packs ? cells : part) + box[FROM];
    GLOBAL WORD *to = (packs && !box[IS_WITHIN] ? part : cells) + box[TO];

    /* The tile has three axes, each a power of two long, so that a thread finds its words without dividing. */
    unsigned bits[3], last[3];
    i64 from_step[3], to_step[3];
    UNROLL for (int nth = 0; nth < AXES; nth++) {
        GLOBAL const u64 *axis = box + FIRST_AXIS + nth * AXIS_SIZE;
        const unsigned tiles = (unsigned)axis[TILES];
        u64 at = 0;
        if (tiles > 1) {
            at = (u64)(rest % tiles) << axis[BITS];
            rest /= tiles;
            from += (i64)(at * axis[FROM_STEP]);
            to += (i64)(at * axis[TO_STEP]);
        }
        if (nth < 3) {
            bits[nth] = (unsigned)axis[BITS];
            last[nth] = (unsigned)LEAST(axis[LEN] - at, (u64)1 << bits[nth]) - 1;
            from_step[nth] = (i64)axis[FROM_STEP];
            to_step[nth] = (i64)axis[TO_STEP];
        }
    }

    const unsigned is_turned = (unsigned)box[IS_TURNED], is_list = box[LIST] != 0;
    const unsigned mask0 = (1u << bits[0]) - 1, mask1 = (1u << bits[1]) - 1, plane = bits[0] + bits[1];
    WORD held[TURNS];
    if (is_list) {
        /* Its axes have one tile each, so `rest` is still the number of this one. */
        GLOBAL const u64 *pairs = table + box[LIST] + 1;
        const u64 words = box[CELL_WORDS], total = pairs[-1] * words;
        for (u64 nth = (u64)rest * TILE + thread; nth < LEAST(total, ((u64)rest + 1) * TILE); nth += THREADS) {
            const u64 cell = nth / words, word = nth - cell * words;
            to[pairs[2 * cell + 1] * words + word] = from[pairs[2 * cell] * words + word];
        }
    } else {
        /* Neighbouring threads read along the source's fastest axis. Past the edge they read the last word again,
         * so that no load waits behind a branch. */
        const unsigned shift0 = is_turned ? bits[1] : 0, shift1 = is_turned ? 0 : bits[0];
        UNROLL for (unsigned turn = 0; turn < TURNS; turn++) {
            const unsigned nth = thread + turn * THREADS, i = nth >> shift0 & mask0, j = nth >> shift1 & mask1, k = nth >> plane;
            held[turn] = from[LEAST(i, last[0]) * from_step[0] + LEAST(j, last[1]) * from_step[1] + LEAST(k, last[2]) * from_step[2]];
        }
        if (is_turned) {
            UNROLL for (unsigned turn = 0; turn < TURNS; turn++) {
                const unsigned nth = thread + turn * THREADS, i = nth >> bits[1] & mask0, j = nth & mask1, k = nth >> plane;
                tile[SPREAD(i | j << bits[0] | k << plane)] = held[turn];
            }
        }
    }
    BARRIER;
    if (is_turned) {
        UNROLL for (unsigned turn = 0; turn < TURNS; turn++) held[turn] = tile[SPREAD(thread + turn * THREADS)];
    }
    if (!is_list) {
        /* And they write along the destination's. */
        UNROLL for (unsigned turn = 0; turn < TURNS; turn++) {
            const unsigned nth = thread + turn * THREADS, i = nth & mask0, j = nth >> bits[0] & mask1, k = nth >> plane;
            if (i <= last[0] && j <= last[1] && k <= last[2]) to[i * to_step[0] + j * to_step[1] + k * to_step[2]] = held[turn];
        }
    }
}
