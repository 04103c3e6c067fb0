/* The double's contexts, memory and streams, under CUDA's names. See double.h. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "double.h"

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600, ALREADY_PINNED = 712 };
enum { DEVICES = 2 };
typedef enum kind { CONTEXT, MEMORY, PINNED, STREAM, EVENT, MODULE } kind;

typedef struct object object;
typedef void callback(object *stream, int status, void *data);

typedef struct work {
    struct work *next;
    enum { COPY, FILL, LAUNCH, AWAIT, CALL } what;
    char *to, *from, *owned;
    size_t bytes;
    uint64_t arguments[23], number;
    unsigned grid[2];
    const kernel *kernel;
    object *other;
    callback *call;
    atomic_int state;
} work;

/* Any handle. None is ever freed, so a stale one is noticed. */
struct object {
    object *next, *context;
    kind kind;
    bool is_alive, is_pooled, is_imported;
    int device, file, questions;
    /* Memory: where the program thinks that it is, and where it is. */
    char *start, *real;
    size_t bytes;
    /* For memory, its own. For a stream, the works that it has been given. For an event, those that precede it. */
    uint64_t number, done;
    work *first, *last;
    /* That of an event, or the default one of a context. */
    object *stream;
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static object *alive, *primaries[DEVICES];
static uint64_t numbers, peer_copies;
static bool is_initialised;
static _Thread_local object *current;
static _Thread_local uint64_t launches, waits, device_waits, allocations, pageable_copies;

static void unlock(const int *held) { (void)held, pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock), unused)) const int held = pthread_mutex_lock(&lock)
#define IN_CONTEXT \
    LOCKED; \
    require(current != NULL && current->is_alive, "a call has no live context")

static void require(bool is_well, const char *what) {
    if (is_well) return;
    fprintf(stderr, "double: %s\n", what);
    abort();
}

static object *make(kind what) {
    object *it = calloc(1, sizeof *it);
    *it = (object){.next = alive, .context = current, .kind = what, .is_alive = true, .device = current ? current->device : 0, .file = -1};
    return alive = it;
}

static void end(object *it) {
    object **link = &alive;
    while (*link != it) link = &(*link)->next;
    *link = it->next;
    it->is_alive = false;
    if (it->kind == MEMORY) munmap(it->start, it->bytes), munmap(it->real, it->bytes), close(it->file);
}

static object *own(object *it, kind what) {
    if (what == STREAM && (uintptr_t)it <= 2) it = current->stream;
    require(it->is_alive && it->kind == what && it->context == current, "a handle is stale, or of another kind or context");
    return it;
}

static object *find(kind what, const void *address) {
    object *it = alive;
    while (it != NULL && !(it->kind == what && (uintptr_t)address - (uintptr_t)it->start < it->bytes)) it = it->next;
    return it;
}

void *double_reach(const void *address, size_t bytes) {
    LOCKED;
    const object *it = find(MEMORY, address);
    if (it == NULL) return NULL;
    require((const char *)address + bytes <= it->start + it->bytes, "a copy runs past its memory");
    return it->real + ((const char *)address - it->start);
}

static char *reach(const void *address, size_t bytes) {
    char *real = double_reach(address, bytes);
    require(real != NULL || bytes == 0, "a pointer is not to live device memory");
    return real;
}

uint64_t double_count(const char *what) {
    LOCKED;
    uint64_t objects = 0;
    for (const object *it = alive; it != NULL; it = it->next) objects++;
    const struct { const char *name; uint64_t count; } counts[] = {
        {"launches", launches}, {"waits", waits}, {"device waits", device_waits}, {"allocations", allocations},
        {"pageable copies", pageable_copies}, {"peer copies", peer_copies}, {"objects", objects}};
    for (size_t nth = 0; nth < sizeof counts / sizeof *counts; nth++) {
        if (strcmp(what, counts[nth].name) == 0) return counts[nth].count;
    }
    abort();
}

/* ---- Streams ---- */

static work *add(object *stream, work it) {
    work *new = malloc(sizeof *new);
    *new = it;
    stream = own(stream, STREAM);
    *(stream->first ? &stream->last->next : &stream->first) = new;
    stream->number++;
    return stream->last = new;
}

static void *run_callback(void *argument) {
    work *it = argument;
    it->call(it->other, OK, it->to);
    it->state = 2;
    return NULL;
}

/* Runs a stream's works up to this many, unless a callback holds it up. Says whether it has. */
static bool run(object *stream, uint64_t goal) {
    for (work *it; stream->done < goal; stream->done++, stream->first = it->next, free(it->owned), free(it)) {
        it = stream->first;
        pthread_t thread;
        if (it->what == COPY) memmove(it->to, it->from, it->bytes);
        if (it->what == FILL) memset(it->to, (int)it->number, it->bytes);
        if (it->what == AWAIT && !run(it->other, it->number)) return false;
        if (it->what == CALL && it->state == 0) {
            it->state = 1;
            pthread_create(&thread, NULL, run_callback, it), pthread_detach(thread);
        }
        if (it->what == CALL && it->state != 2) return false;
        for (unsigned y = 0; it->what == LAUNCH && y < it->grid[1]; y++) {
            for (unsigned x = 0; x < it->grid[0]; x++) it->kernel->run(it->arguments, x, y);
        }
    }
    return true;
}

static int await(object *stream, uint64_t goal) {
    while (!run(stream, goal)) pthread_mutex_unlock(&lock), usleep(200), pthread_mutex_lock(&lock);
    return OK;
}

static int drain(object *stream) { return await(stream, stream->number); }

static void drain_context(const object *context) {
    for (object *it = alive; it != NULL;) {
        if (it->kind == STREAM && it->context == context && it->first != NULL) drain(it), it = alive;
        else it = it->next;
    }
}

int cuStreamCreate(object **stream, unsigned flags) { IN_CONTEXT; return (void)flags, *stream = make(STREAM), OK; }
int cuStreamDestroy_v2(object *stream) { IN_CONTEXT; return drain(own(stream, STREAM)), end(stream), OK; }
int cuStreamSynchronize(object *stream) { IN_CONTEXT; return waits++, drain(own(stream, STREAM)); }
int cuStreamQuery(object *stream) { IN_CONTEXT; return run(own(stream, STREAM), own(stream, STREAM)->number) ? OK : NOT_READY; }
int cuCtxSynchronize(void) { IN_CONTEXT; return device_waits++, drain_context(current), OK; }

int cuStreamAddCallback(object *stream, callback *call, void *data, unsigned flags) {
    IN_CONTEXT;
    return (void)flags, add(stream, (work){.what = CALL, .call = call, .other = stream, .to = data}), OK;
}

int cuEventCreate(object **event, unsigned flags) { IN_CONTEXT; return (void)flags, *event = make(EVENT), OK; }
int cuEventDestroy_v2(object *event) { IN_CONTEXT; return end(own(event, EVENT)), OK; }
int cuEventSynchronize(object *event) { IN_CONTEXT; return waits++, own(event, EVENT)->stream ? await(event->stream, event->number) : OK; }

int cuEventRecord(object *event, object *stream) {
    IN_CONTEXT;
    own(event, EVENT)->stream = own(stream, STREAM);
    return event->number = event->stream->number, event->questions = 0, OK;
}

int cuEventQuery(object *event) {
    IN_CONTEXT;
    return own(event, EVENT)->stream == NULL || (event->questions++ > 0 && run(event->stream, event->number)) ? OK : NOT_READY;
}

int cuStreamWaitEvent(object *stream, object *event, unsigned flags) {
    IN_CONTEXT;
    if (own(event, EVENT)->stream != NULL) add(stream, (work){.what = AWAIT, .other = event->stream, .number = event->number});
    return (void)flags, OK;
}

/* ---- Devices and contexts ---- */

int cuInit(unsigned flags) {
    const char *nvidia = getenv("CUDA_VISIBLE_DEVICES");
    return (void)flags, (is_initialised = nvidia == NULL || *nvidia != '\0') ? OK : NO_DEVICE;
}

int cuDeviceGetCount(int *count) { return *count = DEVICES, is_initialised ? OK : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, ordinal < DEVICES ? OK : INVALID_VALUE; }
int cuDeviceGetName(char *name, int room, int device) { return snprintf(name, (size_t)room, "test double %d", device), OK; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return (void)device, *value = attribute == 10 ? 32 : 1, OK; }
int cuDriverGetVersion(int *version) { return *version = 12000, OK; }
int cuGetErrorName(int code, const char **name) { return (void)code, *name = "DOUBLE_ERROR", OK; }
int cuGetErrorString(int code, const char **name) { return cuGetErrorName(code, name); }
int cuCtxGetCurrent(void **context) { return *context = current, is_initialised ? OK : NOT_INITIALIZED; }
int cuCtxGetDevice(int *device) { return current == NULL ? INVALID_CONTEXT : (*device = current->device, OK); }
/* The thread may go on naming one that has been destroyed, but not use it. */
int cuCtxSetCurrent(object *context) { return current = context, OK; }

int cuCtxCreate_v2(object **context, unsigned flags, int device) {
    LOCKED;
    current = make(CONTEXT);
    current->device = device, current->context = NULL, current->stream = make(STREAM);
    return (void)flags, *context = current, OK;
}

int cuCtxDestroy_v2(object *context) {
    LOCKED;
    drain_context(context);
    for (object *it = alive; it != NULL; it = it->next) {
        if (it->context == context || it == context) end(it);
    }
    if (current == context) current = NULL;
    return OK;
}

int cuDevicePrimaryCtxRetain(object **context, int device) {
    LOCKED;
    object *former = current;
    if (primaries[device] == NULL) cuCtxCreate_v2(&primaries[device], 0, device);
    return current = former, *context = primaries[device], OK;
}

int cuCtxEnablePeerAccess(void) { IN_CONTEXT; return OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { return (void)device, OK; }

/* ---- Memory ---- */

static int map(char **address, int file, size_t bytes) {
    char *real = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (real == MAP_FAILED) return close(file), OUT_OF_MEMORY;
    object *it = make(MEMORY);
    it->start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    it->real = real, it->bytes = bytes, it->file = file, it->number = ++numbers;
    return *address = it->start, OK;
}

int cuMemAlloc_v2(char **address, size_t bytes) {
    IN_CONTEXT;
    if (bytes == 0 || bytes >> 36 != 0) return bytes == 0 ? INVALID_VALUE : OUT_OF_MEMORY;
    const int file = memfd_create("double", MFD_CLOEXEC);
    require(ftruncate(file, (off_t)bytes) == 0 && map(address, file, bytes) == OK, "the host has no memory");
    /* New memory holds anything. */
    memset(alive->real, 0xa5, bytes < 1 << 20 ? bytes : 1 << 20);
    return allocations++, OK;
}

int cuMemFree_v2(char *address) {
    IN_CONTEXT;
    object *it = find(MEMORY, address);
    require(it != NULL && it->start == address && !it->is_imported && it->done == 0, "what is freed is no allocation, or has been exported");
    return drain_context(it->context), end(it), OK;
}

int cuMemAllocAsync(char **address, size_t bytes, object *stream) {
    IN_CONTEXT;
    const int code = cuMemAlloc_v2(address, bytes);
    return (void)stream, alive->is_pooled = code == OK, code;
}

int cuMemFreeAsync(char *address, object *stream) { return (void)stream, cuMemFree_v2(address); }

int cuMemGetAddressRange_v2(char **start, size_t *bytes, char *address) {
    LOCKED;
    const object *it = find(MEMORY, address);
    return it == NULL ? NOT_FOUND : (*start = it->start, *bytes = it->bytes, OK);
}

int cuMemHostRegister_v2(char *start, size_t bytes, unsigned flags) {
    IN_CONTEXT;
    if (find(PINNED, start) != NULL) return ALREADY_PINNED;
    return (void)flags, make(PINNED)->start = start, alive->bytes = bytes, OK;
}

int cuMemHostUnregister(char *start) { IN_CONTEXT; return find(PINNED, start) ? (end(find(PINNED, start)), OK) : INVALID_VALUE; }
int cuMemAllocHost_v2(char **start, size_t bytes) { return cuMemHostRegister_v2(*start = calloc(1, bytes), bytes, 0); }
int cuMemFreeHost(char *start) { return cuMemHostUnregister(start); }

int cuPointerGetAttribute(void *value, int attribute, char *address) {
    LOCKED;
    const object *it = find(MEMORY, address) ? find(MEMORY, address) : find(PINNED, address);
    if (it == NULL) return INVALID_VALUE;
    switch (attribute) {
    case 1: return *(object **)value = it->is_pooled ? NULL : it->context, OK;
    case 2: return *(unsigned *)value = it->kind == MEMORY ? 2 : 1, OK;
    case 7: return *(uint64_t *)value = it->number, OK;
    case 8: return *(unsigned *)value = 0, OK;
    case 9: return *(int *)value = it->device, OK;
    case 11: return *(char **)value = it->start, OK;
    case 12: return *(size_t *)value = it->bytes, OK;
    default: return INVALID_VALUE;
    }
}

typedef struct ipc_handle {
    uint64_t process, file, bytes, number, unused[4];
} ipc_handle;

int cuIpcGetMemHandle(ipc_handle *handle, char *address) {
    IN_CONTEXT;
    object *it = find(MEMORY, address);
    require(it != NULL && !it->is_pooled, "memory from a pool is exported");
    return it->done = 1, *handle = (ipc_handle){(uint64_t)getpid(), (uint64_t)it->file, it->bytes, it->number, {0}}, OK;
}

int cuIpcOpenMemHandle_v2(char **address, ipc_handle handle, unsigned flags) {
    IN_CONTEXT;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)handle.process, (int)handle.file);
    if (handle.process == (uint64_t)getpid() || map(address, open(path, O_RDWR | O_CLOEXEC), handle.bytes) != OK) return INVALID_CONTEXT;
    return (void)flags, alive->is_imported = true, OK;
}

int cuIpcCloseMemHandle(char *address) { IN_CONTEXT; return end(own(find(MEMORY, address), MEMORY)), OK; }

/* Memory that is not pinned is read at once, and written before the call returns. */
int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t bytes, object *stream) {
    IN_CONTEXT;
    work *it = add(stream, (work){.what = COPY, .to = reach(to, bytes), .from = from, .bytes = bytes});
    if (find(PINNED, from) == NULL) pageable_copies++, it->from = it->owned = memcpy(malloc(bytes), from, bytes);
    return OK;
}

int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t bytes, object *stream) {
    IN_CONTEXT;
    add(stream, (work){.what = COPY, .to = to, .from = reach(from, bytes), .bytes = bytes});
    if (find(PINNED, to) == NULL) pageable_copies++, drain(own(stream, STREAM));
    return OK;
}

int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t bytes, object *stream) {
    IN_CONTEXT;
    add(stream, (work){.what = COPY, .to = reach(to, bytes), .from = reach(from, bytes), .bytes = bytes});
    return peer_copies += find(MEMORY, from)->is_imported || find(MEMORY, from)->context != current, OK;
}

int cuMemcpyHtoD_v2(char *to, char *from, size_t bytes) { return cuMemcpyHtoDAsync_v2(to, from, bytes, NULL) | cuStreamSynchronize(NULL); }
int cuMemcpyDtoH_v2(char *to, char *from, size_t bytes) { return cuMemcpyDtoHAsync_v2(to, from, bytes, NULL) | cuStreamSynchronize(NULL); }

int cuMemsetD8Async(char *to, unsigned char value, size_t bytes, object *stream) {
    IN_CONTEXT;
    /* Beyond its first MiB, new memory is zero already. */
    const size_t part = value == 0 && bytes >> 30 != 0 ? 1 << 20 : bytes;
    return add(stream, (work){.what = FILL, .to = reach(to, bytes), .number = value, .bytes = part}), OK;
}

/* ---- Kernels ---- */

int cuModuleLoadData(object **module, const char *text) { IN_CONTEXT; return *module = make(MODULE), alive->real = strdup(text), OK; }
int cuModuleUnload(object *module) { IN_CONTEXT; return free(own(module, MODULE)->real), end(module), OK; }

int cuModuleGetFunction(const kernel **found, object *module, const char *name) {
    IN_CONTEXT;
    const char *text = own(module, MODULE)->real;
    for (*found = kernels; (*found)->name != NULL; ++*found) {
        /* PTX names its entries. A source, which the compilers below pass through, makes them by macros. */
        if (strcmp((*found)->name, name) == 0) return strstr(text, name) || strstr(text, "NAMED(") ? OK : NOT_FOUND;
    }
    return NOT_FOUND;
}

int cuLaunchKernel(const kernel *entry, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned one, unsigned also_one, unsigned shared,
                   object *stream, uint64_t **arguments, void *extra) {
    IN_CONTEXT;
    if (x == 0 || y == 0 || y > 65535 || threads > 1024 || z * one * also_one != 1 || shared != 0 || extra != NULL) return INVALID_VALUE;
    work *it = add(stream, (work){.what = LAUNCH, .kernel = entry, .grid = {x, y}});
    for (int nth = 0; nth < entry->arguments; nth++) {
        const object *memory = find(MEMORY, (char *)*arguments[nth]);
        require(memory == NULL || memory->context == current, "a kernel is given memory of another context");
        it->arguments[nth] = memory ? (uintptr_t)reach((char *)*arguments[nth], 0) : *arguments[nth];
    }
    return launches++, OK;
}

/* ---- HIP, which is the same on primary contexts ---- */

static _Thread_local int hip_device;

int hipSetDevice(int device) { return device < DEVICES ? (hip_device = device, cuDevicePrimaryCtxRetain(&current, device)) : INVALID_VALUE; }
int hipGetDevice(int *device) { return *device = hip_device, hipSetDevice(hip_device); }
const char *hipGetErrorName(int code) { return (void)code, "doubleError"; }
int hipGetLastError(void) { return OK; }

#define SAME(hip, cuda) extern __typeof__(cuda) hip __attribute__((alias(#cuda)));
SAME(hipInit, cuInit) SAME(hipGetDeviceCount, cuDeviceGetCount) SAME(hipDeviceGet, cuDeviceGet) SAME(hipDeviceGetName, cuDeviceGetName)
SAME(hipDeviceSynchronize, cuCtxSynchronize) SAME(hipPointerGetAttribute, cuPointerGetAttribute) SAME(hipMalloc, cuMemAlloc_v2)
SAME(hipFree, cuMemFree_v2) SAME(hipHostRegister, cuMemHostRegister_v2) SAME(hipHostUnregister, cuMemHostUnregister)
SAME(hipIpcGetMemHandle, cuIpcGetMemHandle) SAME(hipIpcOpenMemHandle, cuIpcOpenMemHandle_v2) SAME(hipIpcCloseMemHandle, cuIpcCloseMemHandle)
SAME(hipStreamCreateWithFlags, cuStreamCreate) SAME(hipStreamDestroy, cuStreamDestroy_v2) SAME(hipStreamAddCallback, cuStreamAddCallback)
SAME(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2) SAME(hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2) SAME(hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2)
SAME(hipMemsetD8Async, cuMemsetD8Async) SAME(hipEventCreateWithFlags, cuEventCreate) SAME(hipEventRecord, cuEventRecord)
SAME(hipEventQuery, cuEventQuery) SAME(hipEventSynchronize, cuEventSynchronize) SAME(hipEventDestroy, cuEventDestroy_v2)
SAME(hipModuleLoadData, cuModuleLoadData) SAME(hipModuleUnload, cuModuleUnload) SAME(hipModuleGetFunction, cuModuleGetFunction)
SAME(hipModuleLaunchKernel, cuLaunchKernel) SAME(hipDeviceEnablePeerAccess, cuCtxEnablePeerAccess)

/* ---- The compilers, whose result is their source ---- */

int nvrtcCreateProgram(char **program, const char *source) { return *program = strdup(source), OK; }
int nvrtcCompileProgram(void) { return OK; }
int nvrtcGetPTXSize(const char *program, size_t *bytes) { return *bytes = strlen(program) + 1, OK; }
int nvrtcGetPTX(const char *program, char *code) { return strcpy(code, program), OK; }
int nvrtcDestroyProgram(char **program) { return free(*program), OK; }
SAME(hiprtcCreateProgram, nvrtcCreateProgram) SAME(hiprtcCompileProgram, nvrtcCompileProgram) SAME(hiprtcGetCodeSize, nvrtcGetPTXSize)
SAME(hiprtcGetCode, nvrtcGetPTX) SAME(hiprtcDestroyProgram, nvrtcDestroyProgram)

/* As some libraries say that would then crash. */
int MPIX_Query_cuda_support(void) { return 1; }

/* GCC's OpenACC runtime looks these up, and calls them only for a program that has kernels of its own. */
static int unsupported(void) { return require(false, "a function is not part of the double"), INVALID_VALUE; }
SAME(cuCtxPushCurrent_v2, unsupported) SAME(cuCtxPopCurrent_v2, unsupported) SAME(cuDeviceTotalMem_v2, unsupported)
SAME(cuEventElapsedTime, unsupported) SAME(cuFuncGetAttribute, unsupported) SAME(cuLinkAddData, unsupported) SAME(cuLinkComplete, unsupported)
SAME(cuLinkCreate, unsupported) SAME(cuLinkDestroy, unsupported) SAME(cuMemcpy, unsupported) SAME(cuMemGetInfo_v2, unsupported)
SAME(cuMemHostGetDevicePointer_v2, unsupported) SAME(cuModuleGetGlobal_v2, unsupported) SAME(cuModuleLoad, unsupported)
