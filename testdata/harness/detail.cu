// Two GPUs write their own words of `halves`, and the same word of `total`. With an argument, one
// kernel instead writes a page every 20 ms.
#include "../hardware/slow_writes.h"

__global__ void work(int2 *halves, int *total, int gpu) {
  halves[gpu * 256 + threadIdx.x] = make_int2(gpu, gpu);
  atomicAdd_system(total, 1);
}

int main(int argc, char **) {
  int2 *halves;
  int *total;
  CHECK(cudaMallocManaged(&halves, 4 * PAGE_BYTES));
  CHECK(cudaMallocManaged(&total, PAGE_BYTES));
  for (int gpu = 0; gpu < count_gpus(); gpu++) {
    CHECK(cudaSetDevice(gpu));
    if (argc > 1) write_slowly<<<1, 1>>>((int *)halves);
    else work<<<1, 256>>>(halves, total, gpu);
    CHECK(cudaDeviceSynchronize());
  }
}
