// The part of OpenCL C's built-ins that lets NVRTC compile one-dimensional, scalar kernels.

typedef long long cl_long;
typedef unsigned long long cl_ulong;
typedef unsigned int uint;
typedef unsigned short ushort;
typedef unsigned char uchar;

// For names that a macro pastes together from a type.
#define as_cl_long as_long
#define as_cl_ulong as_ulong

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define LONG_MAX 9223372036854775807LL
#define LONG_MIN (-LONG_MAX - 1)

#define get_local_id(dimension) ((cl_long)threadIdx.x)
#define get_local_size(dimension) ((cl_long)blockDim.x)
#define get_group_id(dimension) ((cl_long)blockIdx.x)
#define get_num_groups(dimension) ((cl_long)gridDim.x)
#define get_global_id(dimension) ((cl_long)blockIdx.x * blockDim.x + threadIdx.x)
#define get_global_size(dimension) ((cl_long)gridDim.x * blockDim.x)
#define barrier(fences) __syncthreads()

#define popcount __popc

#define atomic_add atomicAdd
#define atomic_min atomicMin
#define atomic_max atomicMax
#define atomic_or atomicOr
#define atomic_xchg atomicExch
#define atomic_inc(counter) atomicAdd(counter, 1)
inline cl_long atom_add(cl_long* sum, cl_long value) { return atomicAdd((cl_ulong*)sum, value); }

inline int as_int(float value) { return __float_as_int(value); }
inline int as_int(uint value) { return value; }
inline uint as_uint(float value) { return __float_as_uint(value); }
inline uint as_uint(int value) { return value; }
inline float as_float(int bits) { return __int_as_float(bits); }
inline float as_float(uint bits) { return __uint_as_float(bits); }
inline cl_long as_long(double value) { return __double_as_longlong(value); }
inline cl_long as_long(cl_ulong value) { return value; }
inline cl_ulong as_ulong(double value) { return __double_as_longlong(value); }
inline cl_ulong as_ulong(cl_long value) { return value; }
inline double as_double(cl_long bits) { return __longlong_as_double(bits); }
inline double as_double(cl_ulong bits) { return __longlong_as_double(bits); }

// As in OpenCL, float16 is only stored.
struct half {
    ushort bits;
};
inline float vload_half(cl_long i, const half* values) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(values[i].bits));
    return value;
}
inline void vstore_half(double value, cl_long i, half* values) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(values[i].bits) : "d"(value));
}

template <class T>
inline T clamp(T value, T low, T high) {
    return min(max(value, low), high);
}
template <class T>
inline T sign(T value) {
    return (value > 0) - (value < 0);
}
template <class T>
inline T mad(T a, T b, T c) {
    return fma(a, b, c);
}
