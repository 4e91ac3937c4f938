// GPU g writes pages g and g + 1, so two GPUs share one page.
#include <cuda_runtime.h>

#ifdef SEPARATE
__device__ void mark(int *word);
#else
#include "mark.cu"
#endif

__global__ void touch(int *first) { mark(first + threadIdx.x * 1024); }

extern "C" int touch_pages() {
  int *words;
  cudaMallocManaged(&words, 3 * 4096);
  for (int gpu = 0; gpu < 2; gpu++) {
    cudaSetDevice(gpu);
    touch<<<1, 2>>>(words + gpu * 1024);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  }
  return words[2048] != 7;
}
