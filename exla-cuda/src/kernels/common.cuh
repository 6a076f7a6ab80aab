// Types, and the few instructions that have no name in plain CUDA C++. The emulator has its own of those.

#define DEVICE static __device__ __forceinline__

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
struct bf16 { u16 bits; };
struct f16 { u16 bits; };

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

#ifdef __CUDACC_RTC__
// c[16][8] += a[16][16] * b[16][8] on the tensor cores, for pairs of bf16. Lane 4 * quad + member has
//   a[0], a[1]: columns 2 * member and the next, of rows quad and quad + 8; a[2], a[3]: 8 columns on;
//   b0: rows 2 * member and the next, of column quad; b1: 8 rows on;
//   c[0], c[1]: columns 2 * member and the next, of row quad; c[2], c[3]: of row quad + 8.
DEVICE void mma_bf16(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

DEVICE u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

DEVICE float from_f16_bits(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE u16 to_f16_bits(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

DEVICE float widen(float value) { return value; }
DEVICE float widen(bf16 value) { return __uint_as_float((u32)value.bits << 16); }
DEVICE float widen(f16 value) { return from_f16_bits(value.bits); }

DEVICE void store(float& target, float value) { target = value; }
DEVICE void store(bf16& target, float value) { target.bits = pack_bf16(value, 0); }
DEVICE void store(f16& target, float value) { target.bits = to_f16_bits(value); }

// The address must be aligned for T.
template <class T>
DEVICE T load(const void* address) { return *static_cast<const T*>(address); }

DEVICE int own_quad() { return threadIdx.x % WARP / 4; }
DEVICE int own_member() { return threadIdx.x % 4; }
