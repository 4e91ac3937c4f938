// A libcuda.so.1 that accepts all and runs nothing, against which the host's cost of a launch is timed.
// It knows only where the last module's variables are, and what they start as.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <list>
#include <string>
#include <vector>

static std::string ptx;
static std::list<std::vector<uint64_t>> variables;
static char anything[1];

#define ACCEPT(name) int name() { return 0; }
#define GIVE(name, Type, value) int name(Type *place) { return *place = (value), 0; }
#define GIVE_SECOND(name, Type, value) int name(void *, Type *place) { return *place = (value), 0; }

using Handle = void *;

extern "C" {
ACCEPT(cuInit) ACCEPT(cuLaunchKernel) ACCEPT(cuFuncLoad) ACCEPT(cuDeviceGetName) ACCEPT(cuDeviceGetUuid_v2)
ACCEPT(cuEventRecord) ACCEPT(cuEventQuery) ACCEPT(cuEventDestroy_v2) ACCEPT(cuEventElapsedTime)
ACCEPT(cuMemsetD32Async) ACCEPT(cuMemcpyHtoDAsync_v2) ACCEPT(cuMemHostRegister_v2) ACCEPT(cuStreamSynchronize)
ACCEPT(cuThreadExchangeStreamCaptureMode) ACCEPT(cuPointerGetAttribute) ACCEPT(cuPointerGetAttributes)
ACCEPT(cuMemHostGetDevicePointer_v2)
GIVE(cuDriverGetVersion, int, 12060) GIVE(cuDeviceGetCount, int, 1)
GIVE(cuCtxGetDevice, int, 0) GIVE(cuDeviceTotalMem_v2, size_t, size_t(1) << 35)
GIVE(cuDevicePrimaryCtxRetain, Handle, anything) GIVE(cuCtxGetCurrent, Handle, anything)
GIVE(cuStreamCreate, Handle, anything) GIVE(cuEventCreate, Handle, anything) GIVE(cuFuncGetModule, Handle, anything)
GIVE(cuModuleGetFunction, Handle, new char)
GIVE_SECOND(cuCtxGetId, uint64_t, 1) GIVE_SECOND(cuStreamGetId, uint64_t, 1) GIVE_SECOND(cuStreamIsCapturing, int, 0)
GIVE_SECOND(cuStreamGetCtx, Handle, anything)

constexpr int PAGEABLE_MEMORY_ACCESS = 88;
int cuDeviceGetAttribute(int *value, int which) { return *value = which == PAGEABLE_MEMORY_ACCESS ? !!getenv("HMM") : 8, 0; }

// The program's stream is never done.
int cuStreamQuery(Handle stream) { return stream ? 0 : 600; }
int cuMemAlloc_v2(void **address, size_t bytes) { return *address = aligned_alloc(4096, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuModuleLoadData(Handle *module, const char *image) { return ptx = image, *module = anything, 0; }

int cuModuleGetGlobal_v2(void **address, size_t *bytes, Handle, const char *name) {
  const size_t array = ptx.find(' ' + std::string(name) + '[');
  if (array == std::string::npos && ptx.find(' ' + std::string(name) + ';') == std::string::npos) return 500;
  std::vector<uint64_t> &words = variables.emplace_back();
  if (array != std::string::npos)
    for (char *at = &ptx[ptx.find('{', array)]; *at != '}';) words.push_back(strtoull(at + 1, &at, 16));
  words.push_back(0);
  return *address = words.data(), *bytes = 8 * words.size(), 0;
}
}
