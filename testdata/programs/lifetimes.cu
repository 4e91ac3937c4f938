// Memory comes and goes between launches: an address is reused, small allocations share a page,
// a peer's device memory is written, and one sparse allocation spans many bitmaps.
// gpus: 2
#include "support.h"

__global__ void stamp(char *bytes, size_t stride) { bytes[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }

int main() {
  for (int gpu = 0; gpu < 2; gpu++) {
    CHECK(cudaSetDevice(gpu));
    char *reused;
    CHECK(cudaMallocManaged(&reused, 8 * PAGE_BYTES));
    stamp<<<1, 5>>>(reused, PAGE_BYTES);
    CHECK(cudaFree(reused));
  }

  char *low, *high, *sparse, *registered = (char *)aligned_alloc(PAGE_BYTES, 2 * PAGE_BYTES);
  CHECK(cudaMalloc(&low, 16));
  CHECK(cudaMalloc(&high, 16));
  CHECK(cudaSetDevice(0));
  CHECK(cudaDeviceEnablePeerAccess(1, 0));
  stamp<<<1, 1>>>(high, 0);

  CHECK(cudaHostRegister(registered, 2 * PAGE_BYTES, cudaHostRegisterMapped));
  stamp<<<1, 2>>>(registered, PAGE_BYTES);

  // Each thread has a cell of its own, and there are more of them than the ring has slots.
  const size_t stride = 64 * PAGE_BYTES, blocks = 160, threads = 128;
  CHECK(cudaMallocManaged(&sparse, blocks * threads * stride));
  stamp<<<blocks, threads>>>(sparse, stride);
  wait_for_gpus();
  CHECK(cudaHostUnregister(registered));
  EXPECT(registered[PAGE_BYTES] == 1 && sparse[(blocks * threads - 1) * stride] == 1);
}
