// Each GPU has its own __device__ and __constant__ variables, and all share a __managed__ one.
#include "check.h"

__device__ int counters[2] = {10, 20};
__device__ int *last_counter = &counters[1];
__constant__ int step = 1;
__managed__ int total = 100;

__global__ void advance() {
  *last_counter += step;
  total += step;
}

int advanced_counter(int gpu) {
  int counter;
  OK(cudaSetDevice(gpu));
  advance<<<1, 1>>>();
  OK(cudaMemcpyFromSymbol(&counter, counters, sizeof(int), sizeof(int)));
  return counter;
}

int main() {
  CHECK(total++ == 100);
  int five = 5, unregistered = 0;
  OK(cudaMemcpyToSymbol(step, &five, sizeof(int)));
  CHECK(advanced_counter(0) == 25 && advanced_counter(1) == 21 && advanced_counter(0) == 30);
  CHECK(total == 112);

  size_t bytes;
  OK(cudaGetSymbolSize(&bytes, counters));
  CHECK(bytes == sizeof(counters));
  OK(cudaMemcpyFromSymbol(&five, total, sizeof(int)));
  CHECK(five == 112);
  FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(step, &five, sizeof(int), 1));
  FAILS(cudaErrorInvalidSymbol, cudaGetSymbolSize(&bytes, unregistered));

  OK(cudaDeviceReset());
  CHECK(advanced_counter(0) == 21 && advanced_counter(1) == 22);
}
