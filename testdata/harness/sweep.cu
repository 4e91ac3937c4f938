// For the hardware check's measured events. For each GPU in turn, the CPU fills two arrays and
// prefetches one, a single block sweeps both in order, and the CPU reads the other back.
#include "../programs/support.h"

constexpr int COUNT = 1 << 20;

extern "C" __global__ void sweep(int *on_demand, const int *prefetched) {
  for (int i = threadIdx.x; i < COUNT; i += blockDim.x) on_demand[i] += prefetched[i];
}

int main() {
  for (int gpu = 0; gpu < count_gpus(); gpu++) {
    CHECK(cudaSetDevice(gpu));
    int *on_demand = managed_pages(COUNT / WORDS_PER_PAGE, 1);
    int *prefetched = managed_pages(COUNT / WORDS_PER_PAGE, 2);
    CHECK(cudaMemPrefetchAsync(prefetched, COUNT * sizeof(int), gpu));
    sweep<<<1, 256>>>(on_demand, prefetched);
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < COUNT; i++) EXPECT(on_demand[i] == 3);
  }
}
