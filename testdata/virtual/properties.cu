// Structures that the runtime fills must have this toolkit's layout.
#include "check.h"
#include <cstring>

__constant__ int table[16];

__global__ void __launch_bounds__(256) bounded(int *out) {
  __shared__ int tile[256];
  tile[threadIdx.x] = table[threadIdx.x % 16];
  __syncthreads();
  out[threadIdx.x] = tile[255 - threadIdx.x];
}

// Catches a write past the end of a structure.
template <class T> struct Guarded {
  T value;
  unsigned guard = 0xfeedface;
  ~Guarded() { CHECK(guard == 0xfeedface); }
};

void check_device(int gpu) {
  Guarded<cudaDeviceProp> guarded;
  cudaDeviceProp &found = guarded.value;
  OK(cudaGetDeviceProperties(&found, gpu));
  CHECK(strstr(found.name, "virtual") && found.totalGlobalMem == 40ull << 30);
  CHECK(found.major == 8 && found.minor == 0 && found.warpSize == 32);
  CHECK(found.uuid.bytes[0] == gpu);
  CHECK(found.maxThreadsDim[2] == 64 && found.maxGridSize[1] == 65535);

#define AGREES(field, attribute)                                    \
  do {                                                              \
    int value;                                                      \
    OK(cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, gpu)); \
    CHECK(value != 0 && value == (int)found.field);                 \
  } while (0)
  AGREES(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  AGREES(totalConstMem, TotalConstantMemory);
  AGREES(multiProcessorCount, MultiProcessorCount);
  AGREES(canMapHostMemory, CanMapHostMemory);
  AGREES(surfaceAlignment, SurfaceAlignment);
  AGREES(pciBusID, PciBusId);
  AGREES(memoryBusWidth, GlobalMemoryBusWidth);
  AGREES(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  AGREES(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
  AGREES(concurrentManagedAccess, ConcurrentManagedAccess);
  AGREES(cooperativeLaunch, CooperativeLaunch);
  AGREES(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  AGREES(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
  AGREES(memoryPoolsSupported, MemoryPoolsSupported);
#if CUDART_VERSION >= 13000
  AGREES(hostNumaId, HostNumaId);
#else
  AGREES(clockRate, ClockRate);
  AGREES(memoryClockRate, MemoryClockRate);
#endif
}

void check_pointer(void *pointer, cudaMemoryType type, int device, bool on_host) {
  Guarded<cudaPointerAttributes> found;
  OK(cudaPointerGetAttributes(&found.value, pointer));
  CHECK(found.value.type == type && found.value.device == device);
  CHECK(found.value.hostPointer == (on_host ? pointer : nullptr));
}

int main() {
  int count, version, blocks, grid, block;
  OK(cudaGetDeviceCount(&count));
  for (int gpu = 0; gpu < count; gpu++) check_device(gpu);
  FAILS(cudaErrorInvalidDevice, cudaSetDevice(count));
  OK(cudaRuntimeGetVersion(&version));
  CHECK(version / 1000 == CUDART_VERSION / 1000);
  CHECK(!strcmp(cudaGetErrorName(cudaErrorLaunchOutOfResources), "cudaErrorLaunchOutOfResources"));

  OK(cudaSetDevice(1));
  int *device, *pinned, *managed = zeroed_managed<int>(256);
  OK(cudaMalloc(&device, 64));
  OK(cudaMallocHost(&pinned, 64));
  check_pointer(device + 3, cudaMemoryTypeDevice, 1, false);
  check_pointer(pinned, cudaMemoryTypeHost, 1, true);
  check_pointer(managed, cudaMemoryTypeManaged, 1, true);
  check_pointer(&count, cudaMemoryTypeUnregistered, cudaInvalidDeviceId, false);

  Guarded<cudaFuncAttributes> guarded;
  cudaFuncAttributes &kernel = guarded.value;
  OK(cudaFuncGetAttributes(&kernel, bounded));
  CHECK(kernel.maxThreadsPerBlock == 256 && kernel.sharedSizeBytes == 1024);
  CHECK(kernel.constSizeBytes == sizeof(table) && kernel.binaryVersion == 80);
  CHECK(kernel.numRegs > 0 && kernel.maxDynamicSharedSizeBytes == 47 << 10);
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, bounded, 32, 40 << 10));
  CHECK(blocks == 3);
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, bounded));
  CHECK(grid > 0 && block > 0 && block <= 256);

  bounded<<<1, 2048>>>(managed);
  FAILS(cudaErrorInvalidConfiguration, cudaGetLastError());
  bounded<<<1, 256, 64 << 10>>>(managed);
  FAILS(cudaErrorInvalidValue, cudaGetLastError());
  OK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
  bounded<<<1, 256, 64 << 10>>>(managed);
  OK(cudaGetLastError());
  OK(cudaDeviceSynchronize());
}
