// A block for each token: checks its place, and writes its keys and values there.
// The later launches skip a token that has no place, so its result is written here.

DEVICE bool is_below(int index, int count) { return index >= 0 && index < count; }

DEVICE void run(const Call& call) {
  const int token = blockIdx.x;
  const int position = call.positions[token];
  const int own_page = position / PAGE_TOKENS;
  const bool is_padding = !is_below(call.sequences[token], SEQUENCES);

  bool has_pages = !is_padding && position >= 0 && own_page < TABLE_WIDTH && is_below(*call.layer, LAYERS);
  if (has_pages) {
    const int first_page = first_visible(position) / PAGE_TOKENS;
    for (int page = first_page + threadIdx.x; page <= own_page; page += blockDim.x) {
      has_pages &= is_below(table_of(call, token)[page], PAGES);
    }
  }
  const bool attends = __syncthreads_and(has_pages);
  if (threadIdx.x == 0) call.attends[token] = attends;
  if (!attends) {
    const float result = is_padding ? 0 : __uint_as_float(0x7fc00000);
    for (int i = threadIdx.x; i < HEADS * WIDTH; i += blockDim.x) store(call.y[start_of(token, 0) + i], result);
    return;
  }

  const int page = table_of(call, token)[own_page];
  const int slot = position % PAGE_TOKENS;
  for (int i = threadIdx.x; i < KEY_HEADS * WIDTH; i += blockDim.x) {
    const long long source = (long long)token * KEY_HEADS * WIDTH + i;
    store(keys_in(call, page, i / WIDTH)[i % WIDTH * PAGE_TOKENS + slot], widen(call.keys[source]));
    store(values_in(call, page, i / WIDTH)[slot * WIDTH + i % WIDTH], widen(call.values[source]));
  }
}
