// Small cases with known answers. The argument names one.
#include "../programs/support.h"
#include <sys/mman.h>
#include <cuda_pipeline.h>
#include <string>
#include <thread>
#include <vector>

__device__ int counter;
namespace totals { __managed__ int hits; }

__global__ void first_five(int *p) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 5) p[i * 1024] = 1;
}

__global__ void stage(const int *p) {
  __shared__ int staged;
  __pipeline_memcpy_async(&staged, p, sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

__global__ void count() { totals::hits = ++counter; }

__global__ void linger(int *p, int rounds) {
  for (int round = 0; round < rounds; round++) atomicAdd(p, 1);
}

__global__ void fetch(float *p, cudaTextureObject_t texture) {
  if (texture) *p = tex1Dfetch<float>(texture, 0);
}

int main(int, char **argv) {
  const std::string name = argv[1];
  if (name == "threads") {
    std::vector<std::thread> workers;
    for (int gpu = 0; gpu < 4; gpu++)
      workers.emplace_back([=] {
        CHECK(cudaSetDevice(gpu));
        first_five<<<1, 1 + gpu>>>(managed_pages(5));
        CHECK(cudaDeviceSynchronize());
      });
    for (auto &worker : workers) worker.join();
  } else if (name == "five") {
    first_five<<<4, 64>>>(managed_pages(256));
  } else if (name == "stage") {
    stage<<<1, 1>>>(managed_pages(2));
  } else if (name == "reuse") {
    int *first = managed_pages(5);
    first_five<<<1, 32>>>(first);
    CHECK(cudaFree(first));
    CHECK(cudaSetDevice(1));
    EXPECT(managed_pages(5) == first);
    first_five<<<1, 32>>>(first);
  } else if (name == "variables") {
    for (int gpu = 0; gpu < 2; gpu++) {
      CHECK(cudaSetDevice(gpu));
      count<<<1, 1>>>();
      CHECK(cudaDeviceSynchronize());
    }
  } else if (name == "copies") {
    int *pages = managed_pages(8), pageable[4] = {};
    CHECK(cudaMemset(pages, 0, 2 * PAGE_BYTES));
    first_five<<<1, 1>>>(pages);
    CHECK(cudaSetDevice(1));
    CHECK(cudaMemcpy2D(pages, 4 * PAGE_BYTES, pageable, 8, 8, 2, cudaMemcpyDefault));
    CHECK(cudaSetDevice(0));
    CHECK(cudaMemcpyAsync(pageable, pages + 7 * WORDS_PER_PAGE, 4, cudaMemcpyDefault));
  } else if (name == "streams") {
    int *pages = managed_pages(8);
    cudaStream_t streams[4];
    for (auto &stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int n = 0; n < 8; n++) linger<<<1, 1, 0, streams[n % 4]>>>(pages + n * WORDS_PER_PAGE, 40000 / (n + 1));
  } else if (name == "texture") {
    fetch<<<1, 1>>>(nullptr, 0);
  } else if (name == "pageable") {
    // So large a mapping gets no bitmaps.
    void *vast = mmap(nullptr, size_t(1) << 38, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    first_five<<<1, 1>>>((int *)vast + (1 << 27));
  }
  wait_for_gpus();
}
