// Accesses that span pages, or whose address the instruction does not show: tensor-core tiles with
// strides, calls through a pointer, variables, and the device heap.
#include "example.h"
#include <mma.h>
using namespace nvcuda::wmma;

constexpr int WORDS = WORDS_PER_PAGE, STRIDE = 2 * WORDS, HEAP_PAGES = 3;

__device__ __align__(PAGE_BYTES) int table[4 * WORDS];
#ifdef __clang__  // It has no __managed__.
int *totals = managed_pages(2);
#else
__managed__ __align__(PAGE_BYTES) int totals[2 * WORDS];
#endif

// Each of the tiles' rows is two pages after the last. Those of `sums` straddle a page boundary.
__global__ void tiles(const half *left, const half *right, float *sums) {
  fragment<matrix_a, 8, 32, 16, half, row_major> a;
  fragment<matrix_b, 8, 32, 16, half, col_major> b;
  fragment<accumulator, 8, 32, 16, float> c;
  load_matrix_sync(a, left, 2 * STRIDE);
  load_matrix_sync(b, right, 2 * STRIDE);
  fill_fragment(c, 0);
  mma_sync(c, a, b, c);
  store_matrix_sync(sums + WORDS - 8, c, 2 * STRIDE, mem_row_major);
}

__device__ __noinline__ void count_first(int *sums, int) { atomicAdd_system(sums, 1); }
__device__ __noinline__ void add_last(int *sums, int row) { atomicAdd_system(sums + WORDS, table[row * WORDS] + 1); }

__global__ void through_pointer(int *sums, int row) {
  void (*volatile function)(int *, int) = row ? add_last : count_first;
  function(sums, row);
}

__global__ void on_heap(int **block) {
  int *words = (int *)malloc(HEAP_PAGES * PAGE_BYTES);
  for (int page = 0; page < HEAP_PAGES; page++) words[page * WORDS] = page;
  *block = words;
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const int ones = 0x3c003c00;
  int *left = managed_pages(2 * 8, ones), *right = managed_pages(2 * 32, ones), *sums = managed_pages(4 * 8);
  int **blocks = (int **)managed_pages(example.gpus);
  example.timed([&] {
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      CHECK(cudaSetDevice(gpu));
      tiles<<<1, 32>>>((half *)left, (half *)right, (float *)sums);
      through_pointer<<<1, 1>>>(totals, 3);
      on_heap<<<1, 1>>>(blocks + gpu * WORDS / 2);
      CHECK(cudaDeviceSynchronize());
    }
  });

  for (int gpu = 0; gpu < example.gpus; gpu++) {
    for (int row = 0; row < 8; row++) example.claim(gpu, 0, READ, left + row * STRIDE, 8);
    for (int column = 0; column < 32; column++) example.claim(gpu, 0, READ, right + column * STRIDE, 8);
    for (int row = 0; row < 8; row++) example.claim(gpu, 0, WRITE, sums + row * 2 * STRIDE + WORDS - 8, 32);
    int *own_table, **block = blocks + gpu * WORDS / 2;
    CHECK(cudaSetDevice(gpu));
    CHECK(cudaGetSymbolAddress((void **)&own_table, table));
    example.claim(gpu, 1, READ, own_table + 3 * WORDS, 1);
    example.claim(gpu, 1, UPDATE, totals + WORDS, 1);
    example.claim(gpu, 2, WRITE, block, 1);
    for (int page = 0; page < HEAP_PAGES; page++) example.claim(gpu, 2, WRITE, *block + page * WORDS, 1);
  }
  EXPECT(((float *)sums)[WORDS] == 16 && totals[WORDS] == example.gpus);
  print_result(sums, 4 * 8 * WORDS);
}
