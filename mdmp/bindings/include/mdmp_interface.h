/* MDMP's directives, on mdmp. docs/languages.md says how they behave without MDMP's compiler pass. */
#ifndef MDMP_INTERFACE_H
#define MDMP_INTERFACE_H

#include "mdmp_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mdmp_directive {
    int kind;
    int actor; /* The rank that sends or receives, or the root. */
    int peer;  /* Or else the operator. */
    int tag;
    mdmp_buffer input, output;
} mdmp_directive;

enum { MDMP_DO_SEND, MDMP_DO_RECV, MDMP_DO_REDUCE, MDMP_DO_ALLREDUCE, MDMP_DO_GATHER, MDMP_DO_ALLGATHER, MDMP_DO_BCAST };

typedef enum mdmp_control {
    MDMP_DO_INIT,
    MDMP_DO_FINAL,
    MDMP_DO_RANK,
    MDMP_DO_SIZE,
    MDMP_DO_WTIME,
    MDMP_DO_ABORT,
    MDMP_DO_DEBUG,
    MDMP_DO_SYNC,
    MDMP_DO_COMMIT,
    MDMP_DO_END
} mdmp_control;

int mdmp_directive_at(const mdmp_directive *, bool is_registered, mdmp_site);
double mdmp_control_at(mdmp_control, int value, mdmp_site);

static inline int mdmp_direct(bool is_registered, int kind, int actor, int peer, int tag, mdmp_buffer input, mdmp_buffer output,
                              mdmp_site site) {
    const mdmp_directive directive = {kind, actor, peer, tag, input, output};
    return mdmp_directive_at(&directive, is_registered, site);
}

/* A function, so that its result may be discarded with no warning. */
static inline int mdmp_control_int(mdmp_control control, int value, mdmp_site site) {
    return (int)mdmp_control_at(control, value, site);
}

#ifdef __cplusplus
}
#endif

#define MDMP_IGNORE (-2)

#define MDMP_COMM_INIT() mdmp_control_int(MDMP_DO_INIT, 0, MDMP_HERE)
#define MDMP_COMM_FINAL() mdmp_control_int(MDMP_DO_FINAL, 0, MDMP_HERE)
#define MDMP_GET_RANK() mdmp_control_int(MDMP_DO_RANK, 0, MDMP_HERE)
#define MDMP_RANK MDMP_GET_RANK()
#define MDMP_GET_SIZE() mdmp_control_int(MDMP_DO_SIZE, 0, MDMP_HERE)
#define MDMP_WTIME() mdmp_control_at(MDMP_DO_WTIME, 0, MDMP_HERE)
#define MDMP_ABORT(code) mdmp_control_int(MDMP_DO_ABORT, code, MDMP_HERE)
#define MDMP_SET_DEBUG(on) mdmp_control_int(MDMP_DO_DEBUG, on, MDMP_HERE)
#define MDMP_COMM_SYNC() mdmp_control_int(MDMP_DO_SYNC, 0, MDMP_HERE)
#define MDMP_COMMIT() mdmp_control_int(MDMP_DO_COMMIT, 0, MDMP_HERE)
#define MDMP_COMMREGION_BEGIN() ((void)0)
#define MDMP_COMMREGION_END() mdmp_control_int(MDMP_DO_END, 0, MDMP_HERE)

/* Each of these takes first whether it is registered. */
#define MDMP_SEND_IF(later, buf, count, sender, dest, tag) \
    mdmp_direct(later, MDMP_DO_SEND, sender, dest, tag, MDMP_BUFFER(buf, count), MDMP_NO_BUFFER, MDMP_HERE)
#define MDMP_RECV_IF(later, buf, count, receiver, src, tag) \
    mdmp_direct(later, MDMP_DO_RECV, receiver, src, tag, MDMP_NO_BUFFER, MDMP_BUFFER(buf, count), MDMP_HERE)
#define MDMP_BCAST_IF(later, buf, count, root) \
    mdmp_direct(later, MDMP_DO_BCAST, root, 0, 0, MDMP_NO_BUFFER, MDMP_BUFFER(buf, count), MDMP_HERE)
#define MDMP_JOIN_IF(later, kind, in, out, count, root, op) \
    mdmp_direct(later, kind, root, op, 0, MDMP_BUFFER(in, count), MDMP_BUFFER(out, count), MDMP_HERE)

#define MDMP_SEND(buf, count, sender, dest, tag) MDMP_SEND_IF(false, buf, count, sender, dest, tag)
#define MDMP_RECV(buf, count, receiver, src, tag) MDMP_RECV_IF(false, buf, count, receiver, src, tag)
#define MDMP_BCAST(buf, count, root) MDMP_BCAST_IF(false, buf, count, root)
#define MDMP_REDUCE(in, out, count, root, op) MDMP_JOIN_IF(false, MDMP_DO_REDUCE, in, out, count, root, op)
#define MDMP_ALLREDUCE(in, out, count, op) MDMP_JOIN_IF(false, MDMP_DO_ALLREDUCE, in, out, count, 0, op)
#define MDMP_GATHER(in, count, out, root) MDMP_JOIN_IF(false, MDMP_DO_GATHER, in, out, count, root, 0)
#define MDMP_ALLGATHER(in, count, out) MDMP_JOIN_IF(false, MDMP_DO_ALLGATHER, in, out, count, 0, 0)

#define MDMP_REGISTER_SEND(buf, count, sender, dest, tag) MDMP_SEND_IF(true, buf, count, sender, dest, tag)
#define MDMP_REGISTER_RECV(buf, count, receiver, src, tag) MDMP_RECV_IF(true, buf, count, receiver, src, tag)
#define MDMP_REGISTER_BCAST(buf, count, root) MDMP_BCAST_IF(true, buf, count, root)
#define MDMP_REGISTER_REDUCE(in, out, count, root, op) MDMP_JOIN_IF(true, MDMP_DO_REDUCE, in, out, count, root, op)
#define MDMP_REGISTER_ALLREDUCE(in, out, count, op) MDMP_JOIN_IF(true, MDMP_DO_ALLREDUCE, in, out, count, 0, op)
#define MDMP_REGISTER_GATHER(in, count, out, root) MDMP_JOIN_IF(true, MDMP_DO_GATHER, in, out, count, root, 0)
#define MDMP_REGISTER_ALLGATHER(in, count, out) MDMP_JOIN_IF(true, MDMP_DO_ALLGATHER, in, out, count, 0, 0)

#endif
