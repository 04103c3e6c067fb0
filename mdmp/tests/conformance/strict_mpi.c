/* Preloaded into each rank, this takes away what MPI libraries give but the standard does not promise. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int least_tag_bound = 32767;

/* Tags end at the least bound allowed. */
int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *found)
{
    int code = PMPI_Comm_get_attr(comm, key, value, found);
    if (key == MPI_TAG_UB && *found)
        *(int **)value = &least_tag_bound;
    return code;
}

/* No send is buffered. */
int MPI_Isend(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request)
{
    if (tag > least_tag_bound) {
        fprintf(stderr, "strict MPI: the tag %d is out of range\n", tag);
        abort();
    }
    return PMPI_Issend(data, count, type, peer, tag, comm, request);
}

/* Freeing a communicator waits for all its ranks. */
int MPI_Comm_free(MPI_Comm *comm)
{
    PMPI_Barrier(*comm);
    return PMPI_Comm_free(comm);
}
