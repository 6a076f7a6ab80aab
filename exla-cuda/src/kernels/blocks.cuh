// GGUF's blocks. Each format gives weights 16 * part + 4 * member and the next three, where a part is
// 16 weights of a block. So the four members of a quad read neighbouring bytes.

// Weight i is scale * (byte i of integers) + offset.
struct FourWeights {
  u32 integers;
  float scale;
  float offset;

  __device__ __forceinline__ float at(int i) const {
    // As the low bits of 2^23, a byte needs no conversion, which is a slow instruction.
    const float integer = __uint_as_float(__byte_perm(integers, 0x4b000000, 0x7540 + i)) - 8388608.0f;
    return fmaf(scale, integer, offset);
  }
};

constexpr u32 EACH_BYTE = 0x01010101;

// For a block whose size is no multiple of 4.
DEVICE u32 load_unaligned(const u8* bytes) { return load<u16>(bytes) | (u32)load<u16>(bytes + 2) << 16; }
DEVICE float half_at(const u8* bytes) { return from_f16_bits(load<u16>(bytes)); }
DEVICE u32 fields(u32 bytes, int shift, int bits) { return bytes >> shift & EACH_BYTE * ((1 << bits) - 1); }

// Moves bits 16 * part + 4 * member and the next three to bit 4 of each byte.
DEVICE u32 fifth_bits(u32 all, int part, int member) {
  return ((all >> (16 * part + 4 * member) & 15) * 0x00204081 & EACH_BYTE) << 4;
}

// Applies the scale and the minimum of six bits that each 32 weights of Q4_K and Q5_K have.
DEVICE FourWeights with_minimum(u32 integers, const u8* block, int part) {
  const int run = part / 2;
  const u32 scales = load<u32>(block + 4) >> 8 * (run % 4);
  const u32 minimums = load<u32>(block + 8) >> 8 * (run % 4);
  const u32 nibbles = load<u32>(block + 12) >> 8 * (run % 4);
  const u32 scale = run < 4 ? scales & 63 : (nibbles & 15) | (scales >> 2 & 48);
  const u32 minimum = run < 4 ? minimums & 63 : (nibbles >> 4 & 15) | (minimums >> 2 & 48);
  return {integers, half_at(block) * scale, -half_at(block + 2) * minimum};
}

struct Q4_0 {
  static constexpr int BYTES = 18, WEIGHTS = 32;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    const float scale = half_at(block);
    return {fields(load_unaligned(block + 2 + 4 * member), 4 * part, 4), scale, -8 * scale};
  }
};

struct Q4_1 {
  static constexpr int BYTES = 20, WEIGHTS = 32;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    return {fields(load<u32>(block + 4 + 4 * member), 4 * part, 4), half_at(block), half_at(block + 2)};
  }
};

struct Q5_0 {
  static constexpr int BYTES = 22, WEIGHTS = 32;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    const u32 low = fields(load_unaligned(block + 6 + 4 * member), 4 * part, 4);
    const u32 high = fifth_bits(load_unaligned(block + 2), part, member);
    const float scale = half_at(block);
    return {low | high, scale, -16 * scale};
  }
};

struct Q5_1 {
  static constexpr int BYTES = 24, WEIGHTS = 32;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    const u32 low = fields(load<u32>(block + 8 + 4 * member), 4 * part, 4);
    const u32 high = fifth_bits(load<u32>(block + 4), part, member);
    return {low | high, half_at(block), half_at(block + 2)};
  }
};

DEVICE FourWeights signed_bytes(u32 bytes, float scale) { return {bytes ^ 128 * EACH_BYTE, scale, -128 * scale}; }

struct Q8_0 {
  static constexpr int BYTES = 34, WEIGHTS = 32;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    return signed_bytes(load_unaligned(block + 2 + 16 * part + 4 * member), half_at(block));
  }
};

// Each 32 bytes hold 64 weights, of which the first half are the low nibbles.
DEVICE u32 nibbles_of_256(const u8* bytes, int part, int member) {
  return fields(load<u32>(bytes + part / 4 * 32 + part % 2 * 16 + 4 * member), part / 2 % 2 * 4, 4);
}

struct Q4_K {
  static constexpr int BYTES = 144, WEIGHTS = 256;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    return with_minimum(nibbles_of_256(block + 16, part, member), block, part);
  }
};

struct Q5_K {
  static constexpr int BYTES = 176, WEIGHTS = 256;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    const u32 high = fields(load<u32>(block + 16 + part % 2 * 16 + 4 * member), part / 2, 1);
    return with_minimum(nibbles_of_256(block + 48, part, member) | high << 4, block, part);
  }
};

struct Q6_K {
  static constexpr int BYTES = 210, WEIGHTS = 256;
  DEVICE FourWeights four(const u8* block, int part, int member) {
    const u8* low_bytes = block + part / 8 * 64 + part % 4 * 16 + 4 * member;
    const u8* high_bytes = block + 128 + part / 8 * 32 + part % 2 * 16 + 4 * member;
    const u32 low = fields(load_unaligned(low_bytes), part / 4 % 2 * 4, 4);
    const u32 high = fields(load_unaligned(high_bytes), part / 2 % 4 * 2, 2);
    const float scale = half_at(block + 208) * load<signed char>(block + 192 + part);
    return {low | high << 4, scale, -32 * scale};
  }
};
