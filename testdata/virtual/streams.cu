// nvcc: -default-stream per-thread
// GPUs, streams and the host run at once, and events and host functions order them.
#include "check.h"
#include <thread>

__global__ void relay(volatile int *wait_for, volatile int *signal) {
  while (*wait_for == 0) {
  }
  *signal = *wait_for + 1;
}

void CUDART_CB double_it(void *value) { *static_cast<int *>(value) *= 2; }

int main() {
  int *flags = zeroed_managed<int>(4);
  cudaEvent_t start, end;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));

  // GPU 0 waits for GPU 1, which waits for the host.
  OK(cudaEventRecord(start));
  relay<<<1, 1>>>(flags + 1, flags + 2);
  OK(cudaEventRecord(end));
  std::thread([] { OK(cudaStreamSynchronize(0)); }).join();
  FAILS(cudaErrorNotReady, cudaStreamQuery(0));
  FAILS(cudaErrorNotReady, cudaEventQuery(end));

  OK(cudaSetDevice(1));
  cudaStream_t after;
  OK(cudaStreamCreateWithFlags(&after, cudaStreamNonBlocking));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventRecord(start, after));
  relay<<<1, 1>>>(flags, flags + 1);
  OK(cudaStreamWaitEvent(after, end));
  OK(cudaLaunchHostFunc(after, double_it, flags + 2));
  relay<<<1, 1, 0, after>>>(flags + 2, flags + 3);

  *static_cast<volatile int *>(flags) = 1;
  OK(cudaStreamSynchronize(after));
  CHECK(flags[3] == 7);
  float milliseconds;
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds > 0);
  OK(cudaStreamDestroy(after));
  OK(cudaDeviceSynchronize());
}
