// Attention in bf16, on the tensor cores. A block is one warp, and the grid is [tokens][tiles][splits].
//
// A tile has 16 queries that share their keys: TILE_HEADS heads for each of some tokens that follow
// each other in one sequence. So a single token and a piece of a prompt take the same code. A wide head
// would not fit the registers, so PARTS warps each make some of its columns.

constexpr int TILE_TOKENS = 16 / TILE_HEADS;
constexpr int HEAD_TILES = (GROUP + TILE_HEADS - 1) / TILE_HEADS;
constexpr int CHUNKS = WIDTH / 16;
constexpr int OWN_CHUNKS = (CHUNKS + PARTS - 1) / PARTS;

// Whether this token is in the tile of the one before it.
DEVICE bool joins_previous(const Call& call, int token) {
  return token < TOKENS && token % TILE_TOKENS != 0 && call.attends[token] && call.attends[token - 1] &&
         call.sequences[token] == call.sequences[token - 1] && call.positions[token] == call.positions[token - 1] + 1;
}

// The right operand of a product needs pairs down a column, and memory has pairs along a row. Each lane
// brings two columns of four rows: the even columns go to the first sums, and the odd ones to the second.
DEVICE void multiply(float (&sums)[2][4], const u32 (&left)[4], const u32 (&rows)[4]) {
  mma_bf16(sums[0], left, __byte_perm(rows[0], rows[1], 0x5410), __byte_perm(rows[2], rows[3], 0x5410));
  mma_bf16(sums[1], left, __byte_perm(rows[0], rows[1], 0x7632), __byte_perm(rows[2], rows[3], 0x7632));
}

// After that, a lane has columns 4 * member + i of its two queries.
DEVICE float& element(float (&sums)[2][4], int query, int i) { return sums[i % 2][2 * query + i / 2]; }

// One of the two queries that a lane has a share in.
struct Query {
  int token;
  int head;
  int position;
  bool is_used;
  float peak;
  float total;
};

// Turns a query's products with a page's keys into shares, and gives the factor for all earlier ones.
DEVICE float add_shares(Query& query, float (&products)[2][4], int which, int first_key) {
  float peak = query.peak;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    element(products, which, i) *= SCORE_FACTOR;
    if (is_visible(first_key + i, query.position)) peak = fmaxf(peak, element(products, which, i));
  }
  peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, 1));
  peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, 2));

  const float decay = exp2f(query.peak - peak);
  query.peak = peak;
  query.total *= decay;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    float& share = element(products, which, i);
    share = is_visible(first_key + i, query.position) ? exp2f(share - peak) : 0;
    query.total += share;
  }
  return decay;
}

DEVICE void run(const Call& call) {
  const int first_token = blockIdx.x;
  const int key_head = blockIdx.y / PARTS / HEAD_TILES;
  const int head_tile = blockIdx.y / PARTS % HEAD_TILES;
  const int first_chunk = blockIdx.y % PARTS * OWN_CHUNKS;
  const int split = blockIdx.z;
  const int quad = own_quad();
  const int member = own_member();
  if (!call.attends[first_token] || joins_previous(call, first_token)) return;
  int tokens = 1;
  while (joins_previous(call, first_token + tokens)) tokens++;
  const int first_position = call.positions[first_token];
  const int last_position = first_position + tokens - 1;
  const int first_page = first_page_of(split, first_position);
  if (first_page > last_position / PAGE_TOKENS) return;

  Query queries[2];
  u32 left[CHUNKS][4];
#pragma unroll
  for (int which = 0; which < 2; which++) {
    const int later = (quad + 8 * which) / TILE_HEADS;
    const int in_group = head_tile * TILE_HEADS + (quad + 8 * which) % TILE_HEADS;
    const bool is_used = later < tokens && in_group < GROUP;
    queries[which] = {first_token + later, key_head * GROUP + in_group, first_position + later, is_used, LOWEST, 0};
    const long long start = start_of(queries[which].token, queries[which].head) + 4 * member;
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
      const uint2 four = is_used ? load<uint2>(call.queries + start + 16 * chunk) : uint2{};
      left[chunk][which] = four.x;
      left[chunk][which + 2] = four.y;
    }
  }

  float mixed[OWN_CHUNKS][2][4] = {};
  const int* table = table_of(call, first_token);
  for (int page = first_page; page <= last_position / PAGE_TOKENS; page += SPLITS) {
    const int first_key = page * PAGE_TOKENS + 4 * member;
    const bf16* keys = keys_in(call, table[page], key_head) + 4 * member * PAGE_TOKENS + 2 * quad;
    const bf16* values = values_in(call, table[page], key_head) + 4 * member * WIDTH + 2 * quad;

    float shares[2][4] = {};
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
      u32 rows[4];
#pragma unroll
      for (int i = 0; i < 4; i++) rows[i] = load<u32>(keys + (16 * chunk + i) * PAGE_TOKENS);
      multiply(shares, left[chunk], rows);
    }
    float decays[2];
    u32 rounded[4];
#pragma unroll
    for (int which = 0; which < 2; which++) {
      decays[which] = add_shares(queries[which], shares, which, first_key);
      rounded[which] = pack_bf16(element(shares, which, 0), element(shares, which, 1));
      rounded[which + 2] = pack_bf16(element(shares, which, 2), element(shares, which, 3));
    }

#pragma unroll
    for (int chunk = 0; chunk < OWN_CHUNKS; chunk++) {
      if (CHUNKS % PARTS != 0 && first_chunk + chunk >= CHUNKS) break;
      u32 rows[4];
#pragma unroll
      for (int i = 0; i < 4; i++) {
        // What has not been written may be NaN, which a share of 0 would not hide.
        const bool is_needed = first_key + i >= first_visible(first_position) && first_key + i <= last_position;
        rows[i] = is_needed ? load<u32>(values + i * WIDTH + 16 * (first_chunk + chunk)) : 0;
        element(mixed[chunk], 0, i) *= decays[0];
        element(mixed[chunk], 1, i) *= decays[1];
      }
      multiply(mixed[chunk], rounded, rows);
    }
  }

#pragma unroll
  for (int which = 0; which < 2; which++) {
    const Query& query = queries[which];
    float total = query.total + __shfl_xor_sync(ALL_LANES, query.total, 1);
    total += __shfl_xor_sync(ALL_LANES, total, 2);
#pragma unroll
    for (int i = 0; i < 4 * OWN_CHUNKS; i++) {
      const int column = 16 * (first_chunk + i / 4) + 4 * member + i % 4;
      if (!query.is_used || column >= WIDTH) continue;
      finish(call, query.token, query.head, split, column, element(mixed[i / 4], which, i % 4), query.peak, total);
    }
  }
}
