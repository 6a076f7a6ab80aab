// Attention in f32, for any types and any width. A block is one warp, and the grid is [tokens][heads][splits].

constexpr int OWN_COLUMNS = (WIDTH + WARP - 1) / WARP;

DEVICE void run(const Call& call) {
  const int token = blockIdx.x;
  const int head = blockIdx.y;
  const int split = blockIdx.z;
  const int lane = threadIdx.x;
  if (!call.attends[token]) return;
  const int position = call.positions[token];
  const int first_page = first_page_of(split, position);
  if (first_page > position / PAGE_TOKENS) return;

  const Row* query = call.queries + start_of(token, head);
  const int* table = table_of(call, token);
  float mixed[OWN_COLUMNS] = {};
  float peak = LOWEST;
  float total = 0;
  for (int page = first_page; page <= position / PAGE_TOKENS; page += SPLITS) {
    // Two lanes share each key.
    const Cached* keys = keys_in(call, table[page], head / GROUP);
    float score = 0;
    for (int i = lane; i < WIDTH * PAGE_TOKENS; i += WARP) score += widen(query[i / PAGE_TOKENS]) * widen(keys[i]);
    score = (score + __shfl_xor_sync(ALL_LANES, score, PAGE_TOKENS)) * SCORE_FACTOR;

    float highest = is_visible(page * PAGE_TOKENS + lane % PAGE_TOKENS, position) ? fmaxf(peak, score) : peak;
    for (int distance = 1; distance < PAGE_TOKENS; distance *= 2) {
      highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, distance));
    }
    const float decay = exp2f(peak - highest);
    peak = highest;
    total *= decay;
#pragma unroll
    for (int i = 0; i < OWN_COLUMNS; i++) mixed[i] *= decay;

    const float own_share = exp2f(score - peak);
    const Cached* values = values_in(call, table[page], head / GROUP);
    for (int slot = 0; slot < PAGE_TOKENS; slot++) {
      if (!is_visible(page * PAGE_TOKENS + slot, position)) continue;
      const float share = __shfl_sync(ALL_LANES, own_share, slot);
      total += share;
#pragma unroll
      for (int i = 0; i < OWN_COLUMNS; i++) {
        if (lane + i * WARP < WIDTH) mixed[i] += share * widen(values[slot * WIDTH + lane + i * WARP]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < OWN_COLUMNS; i++) {
    if (lane + i * WARP < WIDTH) finish(call, token, head, split, lane + i * WARP, mixed[i], peak, total);
  }
}
