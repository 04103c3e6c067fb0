/* What diezDecomp's modules need beyond the module mdmp: padding that changes from call to call, and arrays on a GPU. */
#include "sections.h"

/* Null unless the program has OpenACC's runtime, or HIP's. */
__attribute__((weak)) void *acc_deviceptr(void *host);
__attribute__((weak)) void *acc_get_cuda_stream(int queue);
__attribute__((weak)) void *acc_get_hip_stream(int queue);
__attribute__((weak)) int hipGetDevice(int *device);

/* A box's extents, the frame that it has in this call, and the one that its plan was made for. */
typedef struct framed {
    int box[3];
    mdmp_f_frame own, planned;
} framed;

static mdmp_api api(void) { return hipGetDevice != NULL ? MDMP_HIP : MDMP_CUDA; }

/* Whether the program is using a GPU, which it then names. It starts none that the program has not. */
bool mdmp_f_finds_device(void) { return mdmp_use_device_at(api(), NULL, OUTER_CALLER) == MDMP_OK; }

/* A small number is one of OpenACC's queues, and a large one is a stream's own handle. */
static void *stream_of(const int64_t *stream) {
    void *(*const of_queue)(int) = api() == MDMP_HIP ? acc_get_hip_stream : acc_get_cuda_stream;
    if (stream == NULL) return NULL;
    if (*stream > INT16_MAX) return (void *)(intptr_t)*stream;
    return of_queue == NULL ? NULL : of_queue((int)*stream);
}

static mdmp_buffer buffer_of(const CFI_cdesc_t *array, const framed *it, bool is_on_device, bool is_written, mdmp_f_copy **copies) {
    if (array == NULL) return MDMP_NO_BUFFER;
    void *held = is_on_device && acc_deviceptr != NULL ? acc_deviceptr(array->base_addr) : NULL;
    return mdmp_f_reframe(array, held != NULL ? held : array->base_addr, it->box, &it->own, &it->planned, is_written, copies);
}

void mdmp_f_exchange_framed(const mdmp_plan *plan, bool is_on_device, const CFI_cdesc_t *source, const framed *from,
                            const CFI_cdesc_t *destination, const framed *to, const int64_t *queue) {
    void *stream = is_on_device ? stream_of(queue) : NULL;
    if (is_on_device && mdmp_use_device_at(api(), stream, OUTER_CALLER) != MDMP_OK) mdmp_fail_at("", mdmp_error(), OUTER_CALLER);
    mdmp_f_copy *copies = NULL;
    const mdmp_buffer input = buffer_of(source, from, is_on_device, false, &copies);
    mdmp_exchange_at(*plan, input, buffer_of(destination, to, is_on_device, true, &copies), NULL, OUTER_CALLER);
    give_back(copies);
    /* With no stream, the call is complete when it returns. */
    if (is_on_device && stream == NULL) mdmp_synchronize_at(OUTER_CALLER);
}
