// Copies, memsets and hints, within a GPU and between two.
#include "check.h"
#include <array>
#include <vector>

constexpr int COUNT = 1024, BYTES = COUNT * sizeof(int);

__global__ void add(int *sum, const int *term) { sum[threadIdx.x] += term[threadIdx.x]; }

void between_gpus() {
  std::vector<int> host(COUNT, 21);
  int *first, *second, *pinned;
  OK(cudaSetDevice(1));
  OK(cudaMalloc(&second, BYTES));
  OK(cudaSetDevice(0));
  OK(cudaMalloc(&first, BYTES));
  OK(cudaMallocHost(&pinned, BYTES));
  OK(cudaMemcpy(first, host.data(), BYTES, cudaMemcpyHostToDevice));
  OK(cudaMemcpyPeer(second, 1, first, 0, BYTES));
  OK(cudaDeviceEnablePeerAccess(1, 0));
  FAILS(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(1, 0));
  add<<<1, COUNT>>>(first, second);
  OK(cudaMemsetAsync(first, 0, sizeof(int)));
  OK(cudaMemcpyAsync(pinned, first, BYTES, cudaMemcpyDefault));
  OK(cudaStreamSynchronize(0));
  CHECK(pinned[0] == 0 && pinned[1] == 42 && pinned[COUNT - 1] == 42);

  FAILS(cudaErrorInvalidValue, cudaMemcpy(pinned, first + 1, BYTES, cudaMemcpyDeviceToHost));
  FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(pinned, first, 4, cudaMemcpyKind(7)));
  FAILS(cudaErrorInvalidValue, cudaFree(pinned));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(first));
  OK(cudaFree(second));
}

void pitched() {
  char rows[3][4] = {"abc", "def", "ghi"}, back[3][4], *device;
  size_t pitch;
  OK(cudaMallocPitch(&device, &pitch, 4, 3));
  OK(cudaMemcpy2D(device, pitch, rows, 4, 4, 3, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(device + pitch + 1, pitch, '-', 1, 2));
  OK(cudaMemcpy2DAsync(back, 4, device, pitch, 4, 3, cudaMemcpyDeviceToHost));
  OK(cudaDeviceSynchronize());
  CHECK(back[0][1] == 'b' && back[1][1] == '-' && back[2][1] == '-' && back[2][2] == 'i');
}

void registered_and_stream_ordered() {
  alignas(4096) static std::array<int, COUNT> host;
  host.fill(5);
  int *mapped, *pooled;
  OK(cudaHostRegister(host.data(), BYTES, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&mapped, host.data(), 0));
  OK(cudaMallocAsync(&pooled, BYTES, 0));
  OK(cudaMemsetAsync(pooled, 1, BYTES));
  add<<<1, COUNT>>>(mapped, pooled);
  OK(cudaFreeAsync(pooled, 0));
  OK(cudaDeviceSynchronize());
  OK(cudaHostUnregister(host.data()));
  CHECK(host[COUNT - 1] == 0x01010106);
}

void hints() {
  int *managed = zeroed_managed<int>(COUNT);
#if CUDART_VERSION >= 13000
  auto gpu = [](int ordinal) { return cudaMemLocation{cudaMemLocationTypeDevice, ordinal}; };
  OK(cudaMemPrefetchAsync(managed, BYTES, gpu(1), 0));
#else
  auto gpu = [](int ordinal) { return ordinal; };
  OK(cudaMemPrefetchAsync(managed, BYTES, cudaCpuDeviceId));
#endif
  OK(cudaMemAdvise(managed, BYTES, cudaMemAdviseSetAccessedBy, gpu(1)));
  FAILS(cudaErrorInvalidDevice, cudaMemAdvise(managed, BYTES, cudaMemAdviseSetAccessedBy, gpu(99)));
  FAILS(cudaErrorInvalidValue,
        cudaMemAdvise(managed, BYTES + 1, cudaMemAdviseSetReadMostly, gpu(0)));
}

int main() {
  between_gpus();
  pitched();
  registered_and_stream_ordered();
  hints();
}
