// Runs one launch: `program FILE`. The file has the launch and its memory, and gets the results.
//
// Each thread is a fiber. A warp runs as far as it can before the next one starts, so that a missing
// barrier shows. With several orders of the blocks, the warps and the lanes, all must give the same bytes.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "cuda.h"

typedef unsigned long long u64;

uint3 threadIdx, blockIdx, blockDim, gridDim;
// The linker puts the kernel's shared memory between these.
extern "C" char shared_start[], shared_end[];

namespace {

constexpr int MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 64 << 10;
constexpr unsigned PATIENCE_SECONDS = 120;
constexpr int WORDS_IN_EXCHANGE = 6;

enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, ENDED };
enum Order { FORWARD, BACKWARD, SHUFFLED };

struct Thread {
  ucontext_t context;
  State state;
  // A lane may offer its next words before the others have read these, so there are two sets.
  unsigned offered[2][WORDS_IN_EXCHANGE];
  int exchanges;
};

struct Tensor {
  u64 size;
  u64 is_result;
  char* given;
  char* outcome;
};

ucontext_t scheduler;
Thread threads[MOST_THREADS];
int current, thread_count, votes, last_votes;
void** addresses;

[[noreturn]] void fail(const char* reason) {
  fprintf(stderr, "%s (block %u, %u, %u)\n", reason, blockIdx.x, blockIdx.y, blockIdx.z);
  _exit(1);
}

void wait(State state) {
  threads[current].state = state;
  swapcontext(&threads[current].context, &scheduler);
}

// Gives the set that each lane's words are now in.
int exchange(unsigned mask, const unsigned* words, int count) {
  if (mask != 0xffffffff) fail("the emulator takes only the mask of a whole warp");
  const int set = threads[current].exchanges++ % 2;
  for (int i = 0; i < count; i++) threads[current].offered[set][i] = words[i];
  wait(AT_WARP_BARRIER);
  return set;
}

const unsigned* offered_by(int lane, int set) { return threads[current / warpSize * warpSize + lane].offered[set]; }

// Writes the numbers below `count` in an order.
void arrange(u64* numbers, u64 count, int order) {
  for (u64 i = 0; i < count; i++) numbers[i] = order == BACKWARD ? count - 1 - i : i;
  for (u64 i = 1; order >= SHUFFLED && i < count; i++) {
    const u64 other = random() % (i + 1);
    const u64 held = numbers[i];
    numbers[i] = numbers[other];
    numbers[other] = held;
  }
}

uint3 coordinates(u64 number, uint3 sizes) {
  return {unsigned(number % sizes.x), unsigned(number / sizes.x % sizes.y), unsigned(number / sizes.x / sizes.y)};
}

// Until each of its lanes has ended or waits for the block.
void run_warp(int warp, int order) {
  const int first = warp * warpSize;
  const int count = min(warpSize, thread_count - first);
  u64 lanes[warpSize];
  for (int waiting = warpSize; waiting > 0;) {
    waiting = 0;
    arrange(lanes, count, order);
    for (int i = 0; i < count; i++) {
      current = first + lanes[i];
      if (threads[current].state == ENDED) continue;
      threadIdx = coordinates(current, blockDim);
      swapcontext(&scheduler, &threads[current].context);
      waiting += threads[current].state == AT_WARP_BARRIER;
    }
    if (waiting > 0 && waiting < warpSize) fail("some lanes wait for their warp, and the others never come");
  }
}

void start_thread() {
  emulated_entry(addresses);
  threads[current].state = ENDED;
}

// The sanitizer would object to the gaps between the variables.
__attribute__((no_sanitize("address", "undefined"))) void poison_shared_memory() {
  for (volatile char* byte = shared_start; byte < shared_end; byte++) *byte = -1;
}

void run_block(char* stacks, int order) {
  poison_shared_memory();
  for (int i = 0; i < thread_count; i++) {
    Thread& thread = threads[i];
    thread.state = READY;
    thread.exchanges = 0;
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = stacks + i * STACK_BYTES;
    thread.context.uc_stack.ss_size = STACK_BYTES;
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, start_thread, 0);
  }
  const int warp_count = (thread_count + warpSize - 1) / warpSize;
  u64 warps[MOST_THREADS / warpSize];
  for (bool goes_on = true; goes_on;) {
    votes = 0;
    arrange(warps, warp_count, order);
    for (int i = 0; i < warp_count; i++) run_warp(warps[i], order);
    last_votes = votes;
    goes_on = false;
    for (int i = 0; i < thread_count; i++) goes_on |= threads[i].state != ENDED;
  }
}

void run_grid(int order) {
  const u64 count = u64(gridDim.x) * gridDim.y * gridDim.z;
  u64* blocks = (u64*)malloc(count * sizeof(u64));
  char* stacks = (char*)malloc(thread_count * STACK_BYTES);
  arrange(blocks, count, order);
  for (u64 i = 0; i < count; i++) {
    blockIdx = coordinates(blocks[i], gridDim);
    run_block(stacks, order);
  }
  free(stacks);
  free(blocks);
}

// Each tensor has an allocation of exactly its size, so that a sanitizer sees a step past it.
void run_and_compare(Tensor* tensors, u64 count, int order) {
  for (u64 i = 0; i < count; i++) {
    if (posix_memalign(&addresses[i], 16, tensors[i].size) != 0) fail("the host has no memory for the tensors");
    memcpy(addresses[i], tensors[i].given, tensors[i].size);
  }
  run_grid(order);
  for (u64 i = 0; i < count; i++) {
    Tensor& tensor = tensors[i];
    if (!tensor.is_result && memcmp(addresses[i], tensor.given, tensor.size) != 0) fail("it writes to an operand");
    if (order == FORWARD) tensor.outcome = (char*)addresses[i];
    if (memcmp(addresses[i], tensor.outcome, tensor.size) != 0) fail("its results depend on the order of its threads");
  }
}

float half_of(unsigned pair, int which) { return __uint_as_float(which ? pair & 0xffff0000 : pair << 16); }

unsigned round_to_bf16(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void read_bytes(FILE* file, void* target, size_t size) {
  if (fread(target, 1, size, file) != size) fail("the file of the launch is cut off");
}

u64 read_number(FILE* file) {
  u64 number;
  read_bytes(file, &number, sizeof number);
  return number;
}

}  // namespace

int __syncthreads_count(int is_true) {
  votes += is_true != 0;
  wait(AT_BLOCK_BARRIER);
  return last_votes;
}

void __syncwarp(unsigned mask) { exchange(mask, nullptr, 0); }
int emulated_lane() { return current % warpSize; }
unsigned emulated_shuffle(unsigned mask, unsigned value, int from_lane) {
  return offered_by(from_lane, exchange(mask, &value, 1))[0];
}

// With the layout that `common.cuh` describes.
void mma_bf16(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const unsigned words[WORDS_IN_EXCHANGE] = {a[0], a[1], a[2], a[3], b0, b1};
  const int set = exchange(0xffffffff, words, WORDS_IN_EXCHANGE);
  for (int i = 0; i < 4; i++) {
    const int row = emulated_lane() / 4 + i / 2 * 8;
    const int column = emulated_lane() % 4 * 2 + i % 2;
    for (int k = 0; k < 16; k++) {
      const unsigned left = offered_by(row % 8 * 4 + k % 8 / 2, set)[row / 8 + k / 8 * 2];
      const unsigned right = offered_by(column * 4 + k % 8 / 2, set)[4 + k / 8];
      c[i] += half_of(left, k % 2) * half_of(right, k % 2);
    }
  }
}

unsigned pack_bf16(float low, float high) { return round_to_bf16(low) | round_to_bf16(high) << 16; }
float from_f16_bits(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
unsigned short to_f16_bits(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }

unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const u64 bytes = u64(high) << 32 | low;
  unsigned chosen = 0;
  for (int i = 0; i < 4; i++) chosen |= unsigned(bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return chosen;
}

int main(int, char** arguments) {
  alarm(PATIENCE_SECONDS);
  FILE* file = fopen(arguments[1], "rb");
  const u64 orders = read_number(file);
  read_bytes(file, &gridDim, sizeof gridDim);
  read_bytes(file, &blockDim, sizeof blockDim);
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  const u64 count = read_number(file);
  Tensor* tensors = (Tensor*)calloc(count, sizeof(Tensor));
  addresses = (void**)calloc(count, sizeof(void*));
  for (u64 i = 0; i < count; i++) {
    tensors[i].size = read_number(file);
    tensors[i].is_result = read_number(file);
    tensors[i].given = (char*)malloc(tensors[i].size);
    read_bytes(file, tensors[i].given, tensors[i].size);
  }

  for (u64 order = 0; order < orders; order++) run_and_compare(tensors, count, order);

  file = freopen(arguments[1], "wb", file);
  for (u64 i = 0; i < count; i++) {
    if (tensors[i].is_result) fwrite(tensors[i].outcome, 1, tensors[i].size, file);
  }
  _exit(fclose(file) != 0);
}
