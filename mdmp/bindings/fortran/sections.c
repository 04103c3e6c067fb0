#include "sections.h"

#include <stdlib.h>
#include <string.h>

/* Cells in memory, with the bytes from one to the next along each axis. */
typedef struct view {
    char *first;
    ptrdiff_t steps[CFI_MAX_RANK];
} view;

struct mdmp_f_copy {
    mdmp_f_copy *next;
    bool is_written;
    /* With none, it is all of an array on the device, and `size` is its bytes. */
    int rank;
    size_t size;
    ptrdiff_t extents[CFI_MAX_RANK];
    view original, copy;
    max_align_t cells[];
};

static void move(const mdmp_f_copy *it, int axis, const view *from, const char *source, const view *to, char *destination) {
    const ptrdiff_t size = (ptrdiff_t)it->size;
    if (axis == 0 && from->steps[0] == size && to->steps[0] == size) {
        memcpy(destination, source, (size_t)(it->extents[0] * size));
        return;
    }
    for (ptrdiff_t nth = 0; nth < it->extents[axis]; nth++) {
        const char *next_source = source + nth * from->steps[axis];
        char *next_destination = destination + nth * to->steps[axis];
        if (axis > 0) move(it, axis - 1, from, next_source, to, next_destination);
        /* A constant size makes it one instruction. */
        else if (size == 8) memcpy(next_destination, next_source, 8);
        else memcpy(next_destination, next_source, it->size);
    }
}

static mdmp_f_copy *add_copy(int rank, size_t size, size_t bytes, bool is_written, mdmp_f_copy **copies) {
    mdmp_f_copy *it = calloc(1, sizeof *it + bytes);
    if (it == NULL) {
        mdmp_fail_at("A call", "has no memory for a copy of its array.", OUTER_CALLER);
        abort();
    }
    it->next = *copies;
    it->is_written = is_written;
    it->rank = rank;
    it->size = size;
    return *copies = it;
}

/* An output is filled too, since a call may leave a part of it as it is. */
static void *fill(mdmp_f_copy *it) {
    move(it, it->rank - 1, &it->original, it->original.first, &it->copy, it->copy.first);
    return it->cells;
}

void mdmp_f_repack(mdmp_f_copy *it) {
    for (; it != NULL; it = it->next) fill(it);
}

void *mdmp_f_pack(const CFI_cdesc_t *array, void *start, size_t count, bool is_written, mdmp_f_copy **copies) {
    if (mdmp_is_on_device(start)) mdmp_fail_at("A call", "is given a section of device memory that is not contiguous.", OUTER_CALLER);
    mdmp_f_copy *it = add_copy(array->rank, array->elem_len, count * array->elem_len, is_written, copies);
    it->original.first = start;
    it->copy.first = (char *)it->cells;
    ptrdiff_t step = (ptrdiff_t)it->size;
    for (int axis = 0; axis < it->rank; axis++) {
        it->extents[axis] = array->dim[axis].extent;
        it->original.steps[axis] = array->dim[axis].sm;
        it->copy.steps[axis] = step;
        step *= it->extents[axis];
    }
    return fill(it);
}

static void copy_bytes(void *to, const void *from, size_t bytes) { mdmp_copy_at(MDMP_BUFFER(to, bytes), MDMP_BUFFER(from, bytes), OUTER_CALLER); }

void mdmp_f_unpack(mdmp_f_copy *it) {
    while (it != NULL) {
        if (it->is_written && it->rank == 0) copy_bytes(it->original.first, it->cells, it->size);
        else if (it->is_written) move(it, it->rank - 1, &it->copy, it->copy.first, &it->original, it->original.first);
        mdmp_f_copy *next = it->next;
        free(it);
        it = next;
    }
}

static size_t cells_of(const int extents[3]) { return (size_t)extents[0] * (size_t)extents[1] * (size_t)extents[2]; }

static view view_of(void *array, const mdmp_f_frame *frame, size_t size) {
    view box = {array, {0}};
    ptrdiff_t step = (ptrdiff_t)size;
    for (int axis = 0; axis < 3; axis++) {
        box.steps[axis] = step;
        box.first += frame->start[axis] * step;
        step *= frame->extents[axis];
    }
    return box;
}

mdmp_buffer mdmp_f_reframe(const CFI_cdesc_t *array, void *start, const int box[3], const mdmp_f_frame *own, const mdmp_f_frame *planned,
                           bool is_written, mdmp_f_copy **copies) {
    mdmp_buffer buffer = borrow_at(array, start, is_written, copies);
    bool fits = buffer.type != MDMP_BYTE && buffer.count >= cells_of(own->extents);
    for (int axis = 0; axis < 3; axis++) fits &= own->start[axis] >= 0 && own->start[axis] + box[axis] <= own->extents[axis];
    if (!fits) mdmp_fail_at("A call", "is given an array that is not of numbers, or is too small for its shape and offsets.", OUTER_CALLER);
    /* A rank that owns nothing has no array. */
    buffer.count = cells_of(box) == 0 ? 0 : cells_of(planned->extents);
    if (buffer.count == 0 || memcmp(own, planned, sizeof *own) == 0) return buffer;

    if (mdmp_is_on_device(buffer.data)) {
        const size_t bytes = cells_of(own->extents) * array->elem_len;
        mdmp_f_copy *whole = add_copy(0, bytes, bytes, is_written, copies);
        whole->original.first = buffer.data;
        copy_bytes(buffer.data = whole->cells, whole->original.first, bytes);
    }
    mdmp_f_copy *it = add_copy(3, array->elem_len, buffer.count * array->elem_len, is_written, copies);
    it->original = view_of(buffer.data, own, it->size);
    it->copy = view_of(it->cells, planned, it->size);
    for (int axis = 0; axis < 3; axis++) it->extents[axis] = box[axis];
    buffer.data = fill(it);
    return buffer;
}
