/* Preloaded into each rank, this lets MPICH run over UCX's TCP on a machine with more ranks than cores. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stddef.h>

static unsigned (*progress)(void *worker);

__attribute__((constructor)) static void find_progress(void)
{
    progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
}

/* MPICH spins while it waits, and the rank that it waits for may need this core. */
unsigned ucp_worker_progress(void *worker)
{
    unsigned events = progress(worker);
    if (events == 0)
        sched_yield();
    return events;
}

/* MPICH 4.0.2 would flush the connection in MPI_Finalize, and hang if the peer has stopped polling. */
void *ucp_disconnect_nb(void *endpoint)
{
    (void)endpoint;
    return NULL;
}
