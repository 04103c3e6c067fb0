/* Fortran's arrays as buffers. A section that is not contiguous goes through a packed copy. */
#ifndef MDMP_SECTIONS_H
#define MDMP_SECTIONS_H

#include <ISO_Fortran_binding.h>

#include "mdmp.h"

/* The line of the Fortran call, which is found from its return address. */
#define CALLER mdmp_site_of(__builtin_return_address(0), 0)
/* The same where one of mdmp's own modules lies in between. */
#define OUTER_CALLER mdmp_site_of(NULL, 0)

/* So that a buffer stays in registers. */
#define INLINE static inline __attribute__((always_inline))

/* A list of packed copies. */
typedef struct mdmp_f_copy mdmp_f_copy;

/* Where a box of cells lies in a contiguous array of three axes. */
typedef struct mdmp_f_frame {
    int extents[3], start[3];
} mdmp_f_frame;

/* Returns the copy of the `count` cells that begin at `start`. */
void *mdmp_f_pack(const CFI_cdesc_t *, void *start, size_t count, bool is_written, mdmp_f_copy **);
/* Packs them again, from what their sections hold now. */
void mdmp_f_repack(mdmp_f_copy *);
/* Unpacks those that were written, and frees them all. */
void mdmp_f_unpack(mdmp_f_copy *);
/* The box in the frame that a plan expects, which is a copy on the host unless that is its own. The array is at `start`. */
mdmp_buffer mdmp_f_reframe(const CFI_cdesc_t *, void *start, const int box[3], const mdmp_f_frame *own, const mdmp_f_frame *planned,
                           bool is_written, mdmp_f_copy **);

static inline mdmp_type type_of(const CFI_cdesc_t *array) {
    const CFI_type_t type = array->type;
    if (type == CFI_type_double) return MDMP_DOUBLE;
    if (type == CFI_type_float) return MDMP_FLOAT;
    if (type == CFI_type_int32_t || type == CFI_type_int) return MDMP_INT32;
    if (type == CFI_type_int64_t) return MDMP_INT64;
    if (type == CFI_type_double_Complex) return MDMP_DOUBLE_COMPLEX;
    if (type == CFI_type_float_Complex) return MDMP_FLOAT_COMPLEX;
    return type == CFI_type_int8_t ? MDMP_INT8 : MDMP_BYTE;
}

/* For an array whose cells are at `start`, which under OpenACC is not where its descriptor says. */
INLINE mdmp_buffer borrow_at(const CFI_cdesc_t *array, void *start, bool is_written, mdmp_f_copy **copies) {
    size_t count = 1;
    bool is_contiguous = true;
    for (int axis = 0; axis < array->rank; axis++) {
        const CFI_index_t extent = array->dim[axis].extent;
        /* gfortran describes the empty section a(i:i-2) in just the same way. */
        if (extent == -1 && axis == array->rank - 1) {
            mdmp_fail_at("A call", "is given an array of assumed size, or a section a(i:i-2). Pass a(:n), or a(i:i-1).", OUTER_CALLER);
        }
        is_contiguous &= extent == 1 || array->dim[axis].sm == (CFI_index_t)(count * array->elem_len);
        count *= extent < 0 ? 0 : (size_t)extent;
    }
    if (!is_contiguous && count > 0) start = mdmp_f_pack(array, start, count, is_written, copies);
    const mdmp_type type = type_of(array);
    return (mdmp_buffer){start, type == MDMP_BYTE ? count * array->elem_len : count, type};
}

/* An absent array is no buffer. */
INLINE mdmp_buffer borrow(const CFI_cdesc_t *array, bool is_written, mdmp_f_copy **copies) {
    return array == NULL ? MDMP_NO_BUFFER : borrow_at(array, array->base_addr, is_written, copies);
}

static inline void give_back(mdmp_f_copy *copies) {
    if (copies != NULL) mdmp_f_unpack(copies);
}

#endif
