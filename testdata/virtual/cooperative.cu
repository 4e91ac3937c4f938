// nvcc: -rdc=true
// Relocatable code, in the largest grid that can be resident, synchronises as a whole.
#include "check.h"
#include <cooperative_groups.h>

constexpr int THREADS = 32, SHARED_BYTES = 40 << 10;

__device__ __noinline__ int next_block() { return (blockIdx.x + 1) % gridDim.x; }

__global__ void rotate(int *posted, int *seen) {
  if (threadIdx.x == 0) posted[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) seen[blockIdx.x] = posted[next_block()];
}

int main() {
  int sms, per_sm;
  OK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, rotate, THREADS, SHARED_BYTES));
  int blocks = sms * per_sm;
  int *posted = zeroed_managed<int>(blocks), *seen = zeroed_managed<int>(blocks);
  auto check_and_clear = [&] {
    OK(cudaDeviceSynchronize());
    for (int block = 0; block < blocks; block++) CHECK(seen[block] == (block + 1) % blocks + 1);
    for (int block = 0; block < blocks; block++) posted[block] = seen[block] = 0;
  };

  void *arguments[] = {&posted, &seen};
  OK(cudaLaunchCooperativeKernel((void *)rotate, blocks, THREADS, arguments, SHARED_BYTES));
  check_and_clear();

  cudaLaunchAttribute cooperative;
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config = {dim3(blocks), dim3(THREADS), SHARED_BYTES, 0, &cooperative, 1};
  OK(cudaLaunchKernelEx(&config, rotate, posted, seen));
  check_and_clear();
}
