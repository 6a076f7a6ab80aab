// As much of CUDA as the emulator has. It is put before a kernel's source, and `scheduler.cc` does the rest.
// It includes nothing, since every launch is compiled on its own.

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one at a time.
#define __shared__ static

typedef decltype(sizeof 0) size_t;
struct uint3 { unsigned x, y, z; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };

extern uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

extern "C" {
float cosf(float) noexcept, erff(float) noexcept, exp2f(float) noexcept, expf(float) noexcept;
float fabsf(float) noexcept, floorf(float) noexcept, log2f(float) noexcept, logf(float) noexcept;
float sinf(float) noexcept, sqrtf(float) noexcept, tanhf(float) noexcept;
float fmaxf(float, float) noexcept, fminf(float, float) noexcept, powf(float, float) noexcept;
float fmaf(float, float, float) noexcept;
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors);

// A thread is never interrupted but at the functions below.
template <class T>
T atomicAdd(T* target, T amount) {
  const T old = *target;
  *target = old + amount;
  return old;
}

int __syncthreads_count(int is_true);
inline void __syncthreads() { __syncthreads_count(0); }
inline int __syncthreads_or(int is_true) { return __syncthreads_count(is_true) > 0; }
inline int __syncthreads_and(int is_true) { return __syncthreads_count(!is_true) == 0; }

// The mask must name the whole warp.
void __syncwarp(unsigned mask = 0xffffffff);
unsigned emulated_shuffle(unsigned mask, unsigned value, int from_lane);
int emulated_lane();

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return __builtin_bit_cast(T, emulated_shuffle(mask, __builtin_bit_cast(unsigned, value), lane & 31));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) { return __shfl_sync(mask, value, emulated_lane() ^ bits); }
template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = emulated_lane();
  return __shfl_sync(mask, value, lane + distance < warpSize ? lane + distance : lane);
}

// What `common.cuh` has as PTX.
void mma_bf16(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);
unsigned pack_bf16(float low, float high);
float from_f16_bits(unsigned short bits);
unsigned short to_f16_bits(float value);

// Each module defines this.
void emulated_entry(void** addresses);
