// Three programs that want for hints, picked by the first argument. A test pastes the report's
// advice in, so each allocation and each launch has a line to itself.
#include <cassert>
#include <cstring>

#include "support.h"

constexpr int PAGES = 1024, BYTES = PAGES * PAGE_BYTES;

__device__ int &at(int *words, int page) { return words[page * WORDS_PER_PAGE]; }

void fill(int *words) {
  for (int page = 0; page < PAGES; page++) words[page * WORDS_PER_PAGE] = page;
}

void check_sum(const int *words) {
  long sum = 0;
  for (int page = 0; page < PAGES; page++) sum += words[page * WORDS_PER_PAGE];
  EXPECT(sum > 0);
}

__global__ void look_up(int *table) { assert(at(table, threadIdx.x) == threadIdx.x); }

// Both GPUs read one table, again and again.
void lookup() {
  int *table;
  CHECK(cudaMallocManaged(&table, BYTES));
  fill(table);
  for (int round = 0; round < 6; round++) {
    CHECK(cudaSetDevice(round % 2));
    look_up<<<1, PAGES>>>(table);
    wait_for_gpus();
  }
}

__global__ void blend(int *field, int first) {
  int page = first + threadIdx.x;
  int sum = at(field, max(page - 1, 0)) + at(field, min(page + 1, PAGES - 1));
  __syncthreads();
  at(field, page) = sum / 2;
}

// Each GPU owns half of a field, and reads one page of the other half.
void halo() {
  int *field;
  CHECK(cudaMallocManaged(&field, BYTES));
  fill(field);
  for (int round = 0; round < 16; round++) {
    CHECK(cudaSetDevice(round % 2));
    blend<<<1, PAGES / 2>>>(field, round % 2 * PAGES / 2);
    wait_for_gpus();
  }
  check_sum(field);
}

__global__ void increment(int *batch) { at(batch, threadIdx.x)++; }

// The CPU fills a batch, a GPU works on it, and the CPU reads it.
void batches() {
  int *batch;
  CHECK(cudaMallocManaged(&batch, BYTES));
  for (int round = 0; round < 3; round++) {
    fill(batch);
    CHECK(cudaSetDevice(1));
    increment<<<1, PAGES>>>(batch);
    wait_for_gpus();
    check_sum(batch);
  }
}

int main(int, char **arguments) {
  if (!strcmp(arguments[1], "lookup")) lookup();
  else if (!strcmp(arguments[1], "halo")) halo();
  else batches();
}
