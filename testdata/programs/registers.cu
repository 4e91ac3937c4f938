// A block of 1,024 threads whose kernel takes nearly all of the 64 registers that it can have.
// It must still launch with probes, which need registers too.
#include "example.h"

constexpr int THREADS = 1024, LIVE = 54;

// Volatile accesses keep their order, so every value is live between the two loops.
__global__ void reverse(volatile int *rows) {
  int values[LIVE];
  // It is 0, but only a probe can tell where that leads.
  rows += rows[LIVE * THREADS];
#pragma unroll
  for (int row = 0; row < LIVE; row++) values[row] = rows[row * THREADS + threadIdx.x];
#pragma unroll
  for (int row = 0; row < LIVE; row++) rows[row * THREADS + threadIdx.x] = values[LIVE - 1 - row];
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  CHECK(cudaSetDevice(0));
  int *rows = managed_pages(LIVE + 1);
  for (int i = 0; i < LIVE * THREADS; i++) rows[i] = i;
  example.timed([&] { reverse<<<1, THREADS>>>(rows); });
  example.claim(0, 0, UPDATE, rows, LIVE * THREADS);
  example.claim(0, 0, READ, rows + LIVE * THREADS, 1);
  EXPECT(rows[0] == (LIVE - 1) * THREADS);
  print_result(rows, LIVE * THREADS);
}
