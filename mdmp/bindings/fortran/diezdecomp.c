/* What diezDecomp's modules need beyond the module mdmp: padding that changes from call to call, and arrays on a GPU. */
#include "sections.h"

/* Null unless the program has OpenACC's runtime, or HIP's. */
__attribute__((weak)) void *acc_deviceptr(void *host);
__attribute__((weak)) void *acc_get_cuda_stream(int queue);
__attribute__((weak)) void *acc_get_hip_stream(int queue);
__attribute__((weak)) int hipPointerGetAttribute(void *value, int attribute, void *pointer);

/* A box's extents, the frame that it has in this call, and the one that its plan was made for. */
typedef struct framed {
    int box[3];
    mdmp_f_frame own, planned;
} framed;

/* Where a plan runs. */
enum { ON_HOST = -1 };
/* diezDecomp's own, for a call that names none. */
enum { DEFAULT_QUEUE = 1 };
enum { HIP_BUFFER_ID = 7 };

/* Whether the latest exchange may still be on its stream. */
static bool is_queued;

/* It must not start OpenACC's device in a program that uses none. */
static void *held_by_openacc(const CFI_cdesc_t *array) {
    const bool is_running = acc_deviceptr != NULL && (acc_get_hip_stream != NULL || mdmp_has_cuda_context());
    void *held = is_running ? acc_deviceptr(array->base_addr) : NULL;
    return held == array->base_addr ? NULL : held;
}

/* The interface of the GPU that this rank is using. HIP has no context that would tell, so there the array does. */
int mdmp_f_api_in_use(const CFI_cdesc_t *array) {
    uint64_t id = 0;
    if (mdmp_has_cuda_context()) return MDMP_CUDA;
    if (hipPointerGetAttribute == NULL) return ON_HOST;
    return held_by_openacc(array) != NULL || (hipPointerGetAttribute(&id, HIP_BUFFER_ID, array->base_addr) == 0 && id != 0) ? MDMP_HIP : ON_HOST;
}

/* A small number is one of OpenACC's queues, and a large one is a stream's own handle. */
static void *stream_of(int api, int64_t queue) {
    void *(*const of_queue)(int) = api == MDMP_HIP ? acc_get_hip_stream : acc_get_cuda_stream;
    if (queue > INT16_MAX) return (void *)(intptr_t)queue;
    return of_queue == NULL ? NULL : of_queue((int)queue);
}

static mdmp_buffer buffer_of(const CFI_cdesc_t *array, const framed *it, int api, bool is_written, mdmp_f_copy **copies) {
    if (array == NULL) return MDMP_NO_BUFFER;
    void *held = held_by_openacc(array);
    if (held != NULL && api == ON_HOST) {
        mdmp_fail_at("A call", "has an array on a GPU, but its plan was first used before the program had one. Call acc_init sooner.", OUTER_CALLER);
    }
    return mdmp_f_reframe(array, held != NULL ? held : array->base_addr, it->box, &it->own, &it->planned, is_written, copies);
}

void mdmp_f_complete_exchange(void) {
    if (is_queued) mdmp_synchronize_at(OUTER_CALLER);
    is_queued = false;
}

void mdmp_f_exchange_framed(const mdmp_plan *plan, int api, const CFI_cdesc_t *source, const framed *from, const CFI_cdesc_t *destination,
                            const framed *to, const int64_t *queue) {
    void *stream = api == ON_HOST ? NULL : stream_of(api, queue == NULL ? DEFAULT_QUEUE : *queue);
    is_queued = api != ON_HOST;
    if (is_queued && mdmp_use_device_at((mdmp_api)api, stream, OUTER_CALLER) != MDMP_OK) mdmp_fail_at("", mdmp_error(), OUTER_CALLER);
    mdmp_f_copy *copies = NULL;
    const mdmp_buffer input = buffer_of(source, from, api, false, &copies);
    mdmp_exchange_at(*plan, input, buffer_of(destination, to, api, true, &copies), NULL, OUTER_CALLER);
    give_back(copies);
    if (queue == NULL || stream == NULL) mdmp_f_complete_exchange();
}
