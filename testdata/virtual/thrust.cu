// Thrust and CUB, as little of each as shows that they work: under -G they compile slowly.
// The parser's tests also compile this.
// nvcc: -std=c++17
// gpus: 1
#include "check.h"
#include <cub/block/block_scan.cuh>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>

constexpr int THREADS = 96, COUNT = 40 * THREADS;

__global__ void sum_tiles(const int *values, int *sums) {
  using Scan = cub::BlockScan<int, THREADS>;
  __shared__ Scan::TempStorage storage;
  int i = blockIdx.x * THREADS + threadIdx.x;
  Scan(storage).InclusiveSum(values[i], sums[i]);
}

int main() {
  int *values = zeroed_managed<int>(COUNT), *sums = zeroed_managed<int>(COUNT);
  thrust::sequence(thrust::device, values, values + COUNT, 5, 3);
  sum_tiles<<<COUNT / THREADS, THREADS>>>(values, sums);
  OK(cudaDeviceSynchronize());
  for (int i = 0, sum = 0; i < COUNT; i++) {
    sum = (i % THREADS ? sum : 0) + 5 + 3 * i;
    CHECK(sums[i] == sum);
  }
}
