// What the launches of attention over pages share. Each of them defines `run`.
//
// A sequence's pages are dealt out to SPLITS warps in turn, so that one long conversation keeps the
// whole GPU busy. Each warp leaves a partial sum, and a last launch joins those.

constexpr int PAGE_TOKENS = 16;
constexpr int GROUP = HEADS / KEY_HEADS;
// Below every score, and finite, so that a difference of two is never NaN.
constexpr float LOWEST = -3.4028234e38f;
// Scores are kept as powers of 2.
constexpr float SCORE_FACTOR = SCALE * 1.44269504f;

struct Call {
  const Row* queries;    // [TOKENS][HEADS][WIDTH]
  const Row* keys;       // [TOKENS][KEY_HEADS][WIDTH]
  const Row* values;     // The same.
  const int* positions;  // [TOKENS]
  const int* sequences;  // [TOKENS]
  const int* tables;     // [SEQUENCES][TABLE_WIDTH]
  const int* layer;
  Cached* pages;         // [PAGES][LAYERS][KEY_HEADS][2][PAGE_TOKENS * WIDTH]
  Row* y;                // Like the queries.
  int* attends;          // [TOKENS]: whether it has all its pages. The partial sums follow.
};

// Of the values, weighted by 2 to the power of (score - peak).
struct PartialSum {
  float peak;
  float total;
  float mixed[WIDTH];
};

DEVICE void run(const Call& call);

template <class... Addresses>
DEVICE void attend(Addresses... addresses) { run({addresses...}); }

DEVICE int first_visible(int position) { return max(position - (WINDOW - 1), 0); }
DEVICE bool is_visible(int key, int position) { return key >= first_visible(position) && key <= position; }

// The first page of this split that a query sees, unless that lies past the query itself.
DEVICE int first_page_of(int split, int position) {
  const int first = first_visible(position) / PAGE_TOKENS;
  return first + (split + SPLITS - first % SPLITS) % SPLITS;
}

DEVICE const int* table_of(const Call& call, int token) {
  return call.tables + (long long)call.sequences[token] * TABLE_WIDTH;
}

// They are [WIDTH][PAGE_TOKENS].
DEVICE Cached* keys_in(const Call& call, long long page, int key_head) {
  return call.pages + ((page * LAYERS + *call.layer) * KEY_HEADS + key_head) * 2 * PAGE_TOKENS * WIDTH;
}

// They are [PAGE_TOKENS][WIDTH].
DEVICE Cached* values_in(const Call& call, long long page, int key_head) {
  return keys_in(call, page, key_head) + PAGE_TOKENS * WIDTH;
}

// Where a head begins, among the queries and in y.
DEVICE long long start_of(long long token, int head) { return (token * HEADS + head) * WIDTH; }

DEVICE PartialSum& partial_sum(const Call& call, long long token, int head, int split) {
  return reinterpret_cast<PartialSum*>(call.attends + TOKENS)[(token * HEADS + head) * SPLITS + split];
}

// Hands over one number of a warp's sum. A lone warp's is the result.
DEVICE void finish(const Call& call, int token, int head, int split, int column, float mixed, float peak, float total) {
  if (SPLITS == 1) return store(call.y[start_of(token, head) + column], mixed / total);
  PartialSum& sum = partial_sum(call, token, head, split);
  sum.mixed[column] = mixed;
  if (column == 0) {
    sum.peak = peak;
    sum.total = total;
  }
}
