// Writes the numbers that blocks stand for. Each thread takes four.

template <class Format, long long BLOCKS>
DEVICE void dequantize(const u8* blocks, Result* values) {
  constexpr int THREADS_IN_BLOCK = Format::WEIGHTS / 4;
  const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= BLOCKS * THREADS_IN_BLOCK) return;
  const u8* block = blocks + thread / THREADS_IN_BLOCK * Format::BYTES;
  const FourWeights weights = Format::four(block, thread % THREADS_IN_BLOCK / 4, own_member());

  struct alignas(4 * sizeof(Result)) Four { Result each[4]; } four;
#pragma unroll
  for (int i = 0; i < 4; i++) store(four.each[i], weights.at(i));
  reinterpret_cast<Four*>(values)[thread] = four;
}
