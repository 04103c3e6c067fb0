/* What the module mdmp_interface binds to. */
#include "mdmp_interface.h"
#include "sections.h"

typedef const CFI_cdesc_t *array;

/* Those of the registered directives. */
static mdmp_f_copy *queued;

/* The first `count` elements of an array that must hold `parts` times as many. */
static inline mdmp_buffer first(array data, int count, int parts, bool is_written, mdmp_f_copy **copies, mdmp_site site) {
    mdmp_buffer buffer = borrow(data, is_written, copies);
    if (data == NULL) return buffer;
    const size_t wanted = (size_t)count * (buffer.type == MDMP_BYTE ? data->elem_len : 1);
    if (parts > 0 && (count < 0 || wanted * (size_t)parts > buffer.count)) mdmp_fail_at("A directive", "has a count that its array does not hold.", site);
    buffer.count = wanted;
    return buffer;
}

static inline int direct(bool later, mdmp_directive it, array in, array out, int count, mdmp_site site) {
    const int rank = mdmp_control_int(MDMP_DO_RANK, 0, site);
    const bool is_transfer = it.kind <= MDMP_DO_RECV, has_root = it.kind == MDMP_DO_REDUCE || it.kind == MDMP_DO_GATHER;
    const bool gathers = it.kind == MDMP_DO_GATHER || it.kind == MDMP_DO_ALLGATHER;
    if (is_transfer && it.actor != rank) return 0;
    const int parts = has_root && it.actor != rank ? 0 : gathers ? mdmp_control_int(MDMP_DO_SIZE, 0, site) : 1;
    mdmp_f_copy *own = NULL, **copies = later ? &queued : &own;
    it.input = first(in, count, 1, false, copies, site);
    it.output = first(out, count, parts, true, copies, site);
    const int result = mdmp_directive_at(&it, later, site);
    give_back(own);
    return result;
}

/* The function, and the subroutine that registers the same. */
#define DIRECTIVE(name, parameters, in, out, ...) \
    int mdmp_i_##name parameters { return direct(false, (mdmp_directive){__VA_ARGS__}, in, out, count, CALLER); } \
    void mdmp_i_register_##name parameters { direct(true, (mdmp_directive){__VA_ARGS__}, in, out, count, CALLER); }

DIRECTIVE(send, (array data, int count, int sender, int to, int tag), data, NULL, .kind = MDMP_DO_SEND, .actor = sender, .peer = to, .tag = tag)
DIRECTIVE(recv, (array data, int count, int receiver, int from, int tag), NULL, data, .kind = MDMP_DO_RECV, .actor = receiver, .peer = from, .tag = tag)
DIRECTIVE(reduce, (array in, array out, int count, int root, int op), in, out, .kind = MDMP_DO_REDUCE, .actor = root, .peer = op)
DIRECTIVE(allreduce, (array in, array out, int count, int op), in, out, .kind = MDMP_DO_ALLREDUCE, .peer = op)
DIRECTIVE(gather, (array in, int count, array out, int root), in, out, .kind = MDMP_DO_GATHER, .actor = root)
DIRECTIVE(allgather, (array in, int count, array out), in, out, .kind = MDMP_DO_ALLGATHER)
DIRECTIVE(bcast, (array data, int count, int root), NULL, data, .kind = MDMP_DO_BCAST, .actor = root)

static int commit(mdmp_control control, mdmp_site site) {
    /* Registered directives read their arrays only now. */
    mdmp_f_repack(queued);
    const int result = mdmp_control_int(control, 0, site);
    give_back(queued);
    queued = NULL;
    return result;
}

int mdmp_i_commit(void) { return commit(MDMP_DO_COMMIT, CALLER); }
void mdmp_i_commregion_begin(void) {}
void mdmp_i_commregion_end(void) { commit(MDMP_DO_END, CALLER); }
void mdmp_i_comm_final(void) { commit(MDMP_DO_FINAL, CALLER); }
void mdmp_i_comm_init(void) { mdmp_control_at(MDMP_DO_INIT, 0, CALLER); }
void mdmp_i_comm_sync(void) { mdmp_control_at(MDMP_DO_SYNC, 0, CALLER); }
void mdmp_i_abort(int code) { mdmp_control_at(MDMP_DO_ABORT, code, CALLER); }
void mdmp_i_set_debug(int is_on) { mdmp_control_at(MDMP_DO_DEBUG, is_on, CALLER); }
int mdmp_i_get_rank(void) { return mdmp_control_int(MDMP_DO_RANK, 0, CALLER); }
int mdmp_i_get_size(void) { return mdmp_control_int(MDMP_DO_SIZE, 0, CALLER); }
double mdmp_i_wtime(void) { return mdmp_control_at(MDMP_DO_WTIME, 0, CALLER); }
