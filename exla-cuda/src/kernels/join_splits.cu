// Joins the partial sums of the splits in which a token sees a page. The grid is [tokens][heads].

DEVICE void run(const Call& call) {
  const int token = blockIdx.x;
  const int head = blockIdx.y;
  if (!call.attends[token]) return;
  const int position = call.positions[token];
  const int first_page = first_visible(position) / PAGE_TOKENS;
  const int splits = min(position / PAGE_TOKENS - first_page + 1, SPLITS);
  auto sum_of = [&](int i) -> const PartialSum& { return partial_sum(call, token, head, (first_page + i) % SPLITS); };

  float peak = LOWEST;
  for (int i = 0; i < splits; i++) peak = fmaxf(peak, sum_of(i).peak);
  for (int column = threadIdx.x; column < WIDTH; column += blockDim.x) {
    float mixed = 0;
    float total = 0;
    for (int i = 0; i < splits; i++) {
      const float decay = exp2f(sum_of(i).peak - peak);
      mixed += decay * sum_of(i).mixed[column];
      total += decay * sum_of(i).total;
    }
    store(call.y[start_of(token, head) + column], mixed / total);
  }
}
