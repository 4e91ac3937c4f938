// Producer and consumer: each GPU turns its predecessor's buffer into its own, ordered only by
// events. The first buffer is pinned host memory, and the last is device memory.
#include "example.h"
#include <vector>

constexpr int BATCHES = 3, BLOCK = 256;

__global__ void refine(int4 *out, const int4 *in) {
  size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  int4 item = in[i];
  out[i] = {item.x + 1, item.y + 1, item.z + 1, item.w + 1};
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const size_t batch = size_t(8) * BLOCK * example.scale, bytes = BATCHES * batch * sizeof(int4);
  std::vector<int4 *> buffers(example.gpus + 1);
  std::vector<cudaStream_t> streams(example.gpus);
  std::vector<cudaEvent_t> ready(example.gpus);
  CHECK(cudaHostAlloc(&buffers[0], bytes, cudaHostAllocPortable));
  memset(buffers[0], 0, bytes);
  for (int gpu = 0; gpu < example.gpus; gpu++) {
    CHECK(cudaSetDevice(gpu));
    CHECK(cudaStreamCreateWithFlags(&streams[gpu], cudaStreamNonBlocking));
    CHECK(cudaEventCreateWithFlags(&ready[gpu], cudaEventDisableTiming));
    if (gpu + 1 < example.gpus) CHECK(cudaMallocManaged(&buffers[gpu + 1], bytes));
    else CHECK(cudaMalloc(&buffers[gpu + 1], bytes));
  }

  example.timed([&] {
    for (int n = 0; n < BATCHES; n++)
      for (int gpu = 0; gpu < example.gpus; gpu++) {
        CHECK(cudaSetDevice(gpu));
        if (gpu > 0) CHECK(cudaStreamWaitEvent(streams[gpu], ready[gpu - 1]));
        refine<<<batch / BLOCK, BLOCK, 0, streams[gpu]>>>(buffers[gpu + 1] + n * batch, buffers[gpu] + n * batch);
        CHECK(cudaEventRecord(ready[gpu], streams[gpu]));
      }
  });

  for (int n = 0; n < BATCHES; n++)
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      example.claim(gpu, n, READ, buffers[gpu] + n * batch, batch);
      example.claim(gpu, n, WRITE, buffers[gpu + 1] + n * batch, batch);
    }
  CHECK(cudaMemcpy(buffers[0], buffers.back(), bytes, cudaMemcpyDeviceToHost));
  EXPECT(buffers[0][BATCHES * batch - 1].w == example.gpus);
  print_result(buffers[0], BATCHES * batch);
  CHECK(cudaFree(buffers.back()));
  CHECK(cudaFreeHost(buffers[0]));
}
