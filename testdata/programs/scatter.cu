// Lanes of one warp go to different pages, take different branches, loop different numbers of
// times and leave early. Pages that no lane reaches lie between those that some do.
#include "example.h"

constexpr int BLOCK = 96, PAGES_PER_THREAD = 3;

enum Role { IDLE, READER, WRITER, COUNTER, ROLES };

__host__ __device__ unsigned mix(unsigned seed) { return (seed * 2654435761u) >> 9; }

// Runs of lanes share a home page; a thread's turns go to the pages after it.
__host__ __device__ size_t word_of(unsigned thread, int turn, unsigned threads) {
  size_t home = mix(thread / (1 + thread / 32 % 4)) % threads;
  return (home * PAGES_PER_THREAD + turn) * WORDS_PER_PAGE + thread % WORDS_PER_PAGE;
}

__global__ void scatter(const int *table, int *marks, int *counts, unsigned threads) {
  unsigned thread = blockIdx.x * BLOCK + threadIdx.x, role = mix(thread) % ROLES;
  if (role == IDLE) return;
  for (int turn = 0; turn <= thread % PAGES_PER_THREAD; turn++) {
    size_t word = word_of(thread, turn, threads);
    if (role == READER) {
      if (table[word] != 0) __trap();
    } else if (role == WRITER) {
      marks[word] = 1;
    } else {
      atomicAdd(&counts[word], 1);
    }
  }
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const unsigned blocks = 1 + example.scale, threads = blocks * BLOCK, pages = threads * PAGES_PER_THREAD;
  int *table = managed_pages(pages), *marks = managed_pages(pages), *counts = managed_pages(pages);

  example.timed([&] {
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      CHECK(cudaSetDevice(gpu));
      scatter<<<blocks, BLOCK>>>(table, marks, counts, threads);
      CHECK(cudaDeviceSynchronize());
    }
  });

  const int *arrays[ROLES] = {nullptr, table, marks, counts};
  const Access accesses[ROLES] = {READ, READ, WRITE, UPDATE};
  for (unsigned thread = 0; thread < threads; thread++) {
    unsigned role = mix(thread) % ROLES;
    for (int turn = 0; role != IDLE && turn <= thread % PAGES_PER_THREAD; turn++) {
      const int *word = arrays[role] + word_of(thread, turn, threads);
      EXPECT(role == READER || *word > 0);
      for (int gpu = 0; gpu < example.gpus; gpu++) example.claim(gpu, 0, accesses[role], word, 1);
    }
  }
  print_result(counts, size_t(pages) * WORDS_PER_PAGE);
}
