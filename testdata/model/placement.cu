// Ways of using managed memory whose migrations are known. The first argument picks one.
#include <cstring>

#include "../programs/support.h"

constexpr size_t PAGES_PER_MIB = 256;

__global__ void add(int *to, const int *from, size_t pages) {
  for (size_t word = threadIdx.x; word < pages * WORDS_PER_PAGE; word += blockDim.x) to[word] += from[word];
}

__global__ void stamp(int *words, size_t pages) {
  for (size_t page = threadIdx.x; page < pages; page += blockDim.x)
    words[page * WORDS_PER_PAGE] = 1;
}

int *allocate(size_t pages) {
  int *words;
  CHECK(cudaMallocManaged(&words, pages * PAGE_BYTES));
  return words;
}

void stamp_on_cpu(int *words, size_t pages) {
  for (size_t page = 0; page < pages; page++) words[page * WORDS_PER_PAGE] = 1;
}

void stamp_on_gpu(int *words, size_t pages) {
  stamp<<<1, 1>>>(words, pages);
  wait_for_gpus();
}

// The CPU fills two arrays, the GPU goes through both, and the CPU reads one.
void sweep(size_t pages) {
  int *to = allocate(pages), *from = allocate(pages);
  stamp_on_cpu(to, pages);
  stamp_on_cpu(from, pages);
  add<<<1, 256>>>(to, from, pages);
  wait_for_gpus();
  for (size_t page = 0; page < pages; page++) EXPECT(to[page * WORDS_PER_PAGE] == 2);
}

// On a GPU of 64 MiB, of which page tables take 2, the last 2 MiB push out the first.
void overflow() {
  size_t first = 2 * PAGES_PER_MIB, rest = 62 * PAGES_PER_MIB;
  int *words = allocate(first + rest);
  stamp_on_cpu(words, first + 1);
  CHECK(cudaMemPrefetchAsync(words, first * PAGE_BYTES, 0));
  stamp_on_gpu(words, first + rest);
}

// One page, touched in turn by each `c` (CPU) and `g` (GPU).
void take_turns(const char *turns) {
  int *words = allocate(1);
  for (; *turns; turns++) (*turns == 'c' ? stamp_on_cpu : stamp_on_gpu)(words, 1);
  CHECK(cudaFree(words));
}

int main(int, char **arguments) {
  if (!strcmp(arguments[1], "sweep")) sweep(atoi(arguments[2]) * PAGES_PER_MIB);
  else if (!strcmp(arguments[1], "overflow")) overflow();
  else take_turns(arguments[1]);
}
