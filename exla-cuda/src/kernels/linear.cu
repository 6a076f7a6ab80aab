// y[ROWS][outputs] = x[ROWS][INPUTS] times the transposed weights, which are read once, as they are stored.
//
// A block makes 16 outputs, whose weights are the tensor cores' left operand. Its WARPS warps take
// turns with rounds of 256 inputs. A sum may take its terms in any order, so in each run of 32 inputs a
// lane takes the eight that are cheapest to read, from the weights and from x alike.

constexpr int TILE = 16;
constexpr int RUN = 32;
constexpr int ROUND = 256;
constexpr int ROW_GROUPS = (ROWS + 7) / 8;

// Each kind of weights gives a lane's eight of a run, as pairs of bf16. `start` is that of a round.

// For kinds whose eight are neighbours.
struct EightInARow {
  DEVICE uint4 inputs(const bf16* run) { return load<uint4>(run + 8 * own_member()); }
  DEVICE long long place(long long output, int start, int run) {
    return output * INPUTS + start + run * RUN + 8 * own_member();
  }
};

DEVICE uint4 as_pairs(FourWeights first, FourWeights second) {
  return {pack_bf16(first.at(0), first.at(1)), pack_bf16(first.at(2), first.at(3)),
          pack_bf16(second.at(0), second.at(1)), pack_bf16(second.at(2), second.at(3))};
}

struct InBf16 : EightInARow {
  const bf16* weights;
  __device__ __forceinline__ uint4 eight(long long output, int start, int run) const {
    return load<uint4>(weights + place(output, start, run));
  }
};

struct InF16 : EightInARow {
  const f16* weights;
  DEVICE u32 converted(u32 pair) { return pack_bf16(from_f16_bits(pair), from_f16_bits(pair >> 16)); }
  __device__ __forceinline__ uint4 eight(long long output, int start, int run) const {
    const uint4 pairs = load<uint4>(weights + place(output, start, run));
    return {converted(pairs.x), converted(pairs.y), converted(pairs.z), converted(pairs.w)};
  }
};

struct InInt8 : EightInARow {
  const u8* weights;
  const bf16* scales;
  __device__ __forceinline__ uint4 eight(long long output, int start, int run) const {
    const uint2 bytes = load<uint2>(weights + place(output, start, run));
    const float scale = widen(scales[output * ((INPUTS + RUN - 1) / RUN) + start / RUN + run]);
    return as_pairs(signed_bytes(bytes.x, scale), signed_bytes(bytes.y, scale));
  }
};

// A lane has four weights from each half of a run, which may share their bytes.
template <class Format>
struct InBlocks {
  const u8* blocks;
  DEVICE uint4 inputs(const bf16* run) {
    const uint2 first = load<uint2>(run + 4 * own_member());
    const uint2 second = load<uint2>(run + RUN / 2 + 4 * own_member());
    return {first.x, first.y, second.x, second.y};
  }
  __device__ __forceinline__ uint4 eight(long long output, int start, int run) const {
    constexpr int RUNS_IN_BLOCK = Format::WEIGHTS / RUN;
    const long long first_of_round = (output * INPUTS + start) / Format::WEIGHTS;
    const u8* block = blocks + (first_of_round + run / RUNS_IN_BLOCK) * Format::BYTES;
    const int part = run % RUNS_IN_BLOCK * 2;
    return as_pairs(Format::four(block, part, own_member()), Format::four(block, part + 1, own_member()));
  }
};

// Adds the products of COUNT inputs, for the lane's two outputs.
template <int COUNT, class Weights>
DEVICE void add_round(float (&sums)[ROW_GROUPS][4], const bf16* x, const Weights& weights, const int (&outputs)[2], int start) {
  constexpr uint4 ZEROS = {};
#pragma unroll
  for (int run = 0; run * RUN < COUNT; run++) {
    // Only a row that is not in blocks can end inside a run.
    const bool is_inside = (run + 1) * RUN <= COUNT || run * RUN + 8 * own_member() < COUNT;
    const uint4 upper = is_inside ? weights.eight(outputs[0], start, run) : ZEROS;
    const uint4 lower = is_inside ? weights.eight(outputs[1], start, run) : ZEROS;
#pragma unroll
    for (int group = 0; group < ROW_GROUPS; group++) {
      // The sums of rows past the last are never stored.
      const long long row = min(group * 8 + own_quad(), ROWS - 1);
      const uint4 inputs = is_inside ? Weights::inputs(x + row * INPUTS + start + run * RUN) : ZEROS;
      mma_bf16(sums[group], {upper.x, lower.x, upper.y, lower.y}, inputs.x, inputs.y);
      mma_bf16(sums[group], {upper.z, lower.z, upper.w, lower.w}, inputs.z, inputs.w);
    }
  }
}

// All layers of a launch use the same memory, since a block works for only one of them.
typedef float WarpSums[WARPS][ROW_GROUPS * 8][TILE];
DEVICE WarpSums& shared_sums() {
  __shared__ WarpSums sums;
  return sums;
}

struct Absent {};
DEVICE float addend(Absent, long long) { return 0; }
template <class T>
DEVICE float addend(const T* values, long long at) { return widen(values[at]); }

template <int OUTPUTS, class Weights, class Bias, class Residual, class Result>
DEVICE void linear(int tile, const bf16* x, Weights weights, Bias bias, Residual residual, Result* y) {
  constexpr int WHOLE_ROUNDS = INPUTS / ROUND;
  const int warp = threadIdx.x / WARP;
  const int upper = tile * TILE + own_quad();
  const int outputs[2] = {min(upper, OUTPUTS - 1), min(upper + 8, OUTPUTS - 1)};

  float sums[ROW_GROUPS][4] = {};
  for (int round = warp; round < WHOLE_ROUNDS; round += WARPS) add_round<ROUND>(sums, x, weights, outputs, round * ROUND);
  if (warp == WHOLE_ROUNDS % WARPS) add_round<INPUTS % ROUND>(sums, x, weights, outputs, WHOLE_ROUNDS * ROUND);

  WarpSums& of_warps = shared_sums();
#pragma unroll
  for (int group = 0; group < ROW_GROUPS; group++) {
#pragma unroll
    for (int i = 0; i < 4; i++) of_warps[warp][group * 8 + 2 * own_member() + i % 2][own_quad() + i / 2 * 8] = sums[group][i];
  }
  __syncthreads();

  for (int i = threadIdx.x; i < ROWS * TILE; i += WARPS * WARP) {
    const int row = i / TILE;
    const int output = tile * TILE + i % TILE;
    if (output >= OUTPUTS) continue;
    float sum = 0;
    for (int from = 0; from < WARPS; from++) sum += of_warps[from][row][i % TILE];
    const long long place = (long long)row * OUTPUTS + output;
    store(y[place], sum + addend(bias, output) + addend(residual, place));
  }
}
