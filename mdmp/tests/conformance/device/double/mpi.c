/* Preloaded, it makes any MPI library aware of the double's memory, and checks that the caller has a context. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "double.h"

static void *reach(const void *buffer, int count) {
    void *reached = double_reach(buffer, (size_t)count), *context = NULL;
    if (reached == NULL) return (void *)buffer;
    if (cuCtxGetCurrent(&context) != 0 || context == NULL) {
        fputs("double: MPI is given device memory on a thread with no context\n", stderr);
        abort();
    }
    return reached;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    return PMPI_Isend(reach(buffer, count), count, type, to, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    return PMPI_Irecv(reach(buffer, count), count, type, from, tag, comm, request);
}
