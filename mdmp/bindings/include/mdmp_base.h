/* What mdmp.h and mdmp_interface.h share. Include one of those. It needs C11 or C++17. */
#ifndef MDMP_BASE_H
#define MDMP_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum mdmp_type {
    MDMP_NO_TYPE,
    MDMP_BYTE,
    MDMP_INT8,
    MDMP_INT32,
    MDMP_UINT32,
    MDMP_INT64,
    MDMP_UINT64,
    MDMP_FLOAT,
    MDMP_DOUBLE,
    MDMP_FLOAT_COMPLEX,
    MDMP_DOUBLE_COMPLEX
} mdmp_type;

typedef enum mdmp_op { MDMP_SUM, MDMP_MAX, MDMP_MIN, MDMP_PROD, MDMP_BIT_AND, MDMP_BIT_OR, MDMP_BIT_XOR } mdmp_op;

/* With MDMP_NO_TYPE, it stands for no buffer. */
typedef struct mdmp_buffer {
    void *data;
    size_t count;
    mdmp_type type;
} mdmp_buffer;

/* Where a call is written: a file's name that is never freed, and a line. */
typedef struct mdmp_site {
    const void *place;
    int line;
} mdmp_site;

static inline mdmp_site mdmp_site_of(const void *place, int line) {
    mdmp_site site = {place, line};
    return site;
}

/* `count` elements of `size` bytes each. The address is a number, since compilers take what a const pointer leads to for unwritten. */
static inline mdmp_buffer mdmp_buffer_of(uintptr_t data, size_t count, mdmp_type type, size_t size) {
    const size_t bytes = count > SIZE_MAX / size ? SIZE_MAX : count * size;
    mdmp_buffer buffer = {(void *)data, type == MDMP_BYTE ? bytes : count, type};
    return buffer;
}

#define MDMP_HERE mdmp_site_of(__FILE__, __LINE__)
#define MDMP_NO_BUFFER mdmp_buffer_of(0, 0, MDMP_NO_TYPE, 1)

/* MDMP_BUFFER(pointer, count) takes the type from the pointer. Any but the types above travels as bytes. */
#ifdef __cplusplus
extern "C++" {
#include <complex>
#include <type_traits>

namespace mdmp {
template <class T> constexpr mdmp_type type_of() {
    if constexpr (std::is_same_v<T, float>) return MDMP_FLOAT;
    else if constexpr (std::is_same_v<T, double>) return MDMP_DOUBLE;
    else if constexpr (std::is_same_v<T, std::complex<float>>) return MDMP_FLOAT_COMPLEX;
    else if constexpr (std::is_same_v<T, std::complex<double>>) return MDMP_DOUBLE_COMPLEX;
    else if constexpr (std::is_same_v<T, char> || std::is_same_v<T, signed char>) return MDMP_INT8;
    else if constexpr (!std::is_integral_v<T>) return MDMP_BYTE;
    else if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? MDMP_INT32 : MDMP_UINT32;
    else if constexpr (sizeof(T) == 8) return std::is_signed_v<T> ? MDMP_INT64 : MDMP_UINT64;
    else return MDMP_BYTE;
}

template <class T> mdmp_buffer buffer_of(T *data, size_t count) {
    if constexpr (std::is_void_v<T>) {
        return mdmp_buffer_of(reinterpret_cast<uintptr_t>(data), count, MDMP_BYTE, 1);
    } else {
        static_assert(!std::is_pointer_v<T> && std::is_trivially_destructible_v<T>, "this type cannot travel as its bytes");
        return mdmp_buffer_of(reinterpret_cast<uintptr_t>(data), count, type_of<std::remove_cv_t<T>>(), sizeof(T));
    }
}

inline mdmp_buffer buffer_of(std::nullptr_t, size_t count) { return mdmp_buffer_of(0, count, MDMP_BYTE, 1); }
} // namespace mdmp
}
#define MDMP_BUFFER(pointer, count) ::mdmp::buffer_of((pointer), (size_t)(count))
#else
#define MDMP_POINTS_TO(type, code) type *: code, const type *: code
#define MDMP_TYPE_OF(pointer) \
    _Generic((pointer), MDMP_POINTS_TO(float, MDMP_FLOAT), MDMP_POINTS_TO(double, MDMP_DOUBLE), \
             MDMP_POINTS_TO(float _Complex, MDMP_FLOAT_COMPLEX), MDMP_POINTS_TO(double _Complex, MDMP_DOUBLE_COMPLEX), \
             MDMP_POINTS_TO(char, MDMP_INT8), MDMP_POINTS_TO(signed char, MDMP_INT8), \
             MDMP_POINTS_TO(int, MDMP_INT32), MDMP_POINTS_TO(unsigned, MDMP_UINT32), \
             MDMP_POINTS_TO(long, sizeof(long) == 8 ? MDMP_INT64 : MDMP_INT32), \
             MDMP_POINTS_TO(unsigned long, sizeof(long) == 8 ? MDMP_UINT64 : MDMP_UINT32), \
             MDMP_POINTS_TO(long long, MDMP_INT64), MDMP_POINTS_TO(unsigned long long, MDMP_UINT64), default: MDMP_BYTE)
#define MDMP_SIZE_OF(pointer) sizeof *_Generic((pointer), MDMP_POINTS_TO(void, ""), default: (pointer))
#define MDMP_BUFFER(pointer, count) mdmp_buffer_of((uintptr_t)(pointer), (size_t)(count), MDMP_TYPE_OF(pointer), MDMP_SIZE_OF(pointer))
#endif

#endif
