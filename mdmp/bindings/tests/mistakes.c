/* Makes the mistake that its argument names, on 2 ranks. The comment on that line is what the report must say of it. */
#include <mdmp.h>
#include <mdmp_interface.h>
#include <string.h>

#define MISTAKE(name) if (argc > 1 && strcmp(argv[1], #name) == 0)

int main(int argc, char **argv) {
    mdmp_comm comm = {0};
    double x[2] = {0};
    int n = 0;
    MISTAKE(early) mdmp_send(comm, x, 1, 0, 0); // null handle
    mdmp_init(&comm);
    const int other = 1 - mdmp_rank(comm);
    mdmp_token token;
    mdmp_heap heap;
    mdmp_handle array;
    mdmp_heap_new(comm, 4096, &heap);
    mdmp_heap_alloc(heap, MDMP_DOUBLE, 2, &array);
    mdmp_isend(comm, x, 1, other, 0, &token);
    mdmp_wait(token);

    MISTAKE(stale) mdmp_wait(token); // stale handle
    MISTAKE(kind) mdmp_wait((mdmp_token){comm.id}); // the handle of a communicator
    MISTAKE(pointer) mdmp_send(comm, (double *)NULL, 1, other, 0); // the pointer is null
    MISTAKE(count) mdmp_send(comm, x, -1, other, 0); // is given -1
    MISTAKE(rank) mdmp_send(comm, x, 1, 2, 0); // names rank 2
    MISTAKE(type) mdmp_recv(comm, &n, 1, other, 0); // It was sent by mdmp_send at
    MISTAKE(operator) mdmp_allreduce(comm, x, x, 1, MDMP_BIT_OR, NULL); // cannot do that with double
    MISTAKE(deadlock) mdmp_recv(comm, x, 1, other, 5); // deadlock
    MISTAKE(panic) mdmp_slice(array, 1, 2); // has failed
    MISTAKE(heap) mdmp_put(heap, &n, 1, mdmp_on(array, 0)); // needs double
    MISTAKE(lost) mdmp_send(comm, x, 1, other, 1); // never received
    mdmp_recv(comm, x, 1, other, 0);

    MDMP_COMM_INIT();
    MISTAKE(receives_first) MDMP_RECV(x, 1, 1 - other, other, 0); // Write the MDMP_SEND first
    MDMP_SEND(x, 2, 1 - other, other, 0);
    MISTAKE(capacity) MDMP_RECV(x, 1, 1 - other, other, 0); // has room for 1
    MDMP_RECV(x, 2, 1 - other, other, 0);
    MISTAKE(bytes) MDMP_ALLREDUCE(&token, &token, 1, MDMP_SUM); // on a struct
    MDMP_COMM_FINAL();
    mdmp_finalize();
    return 0;
}
