// Gives cupti_double.cu something to measure, on two GPUs, and makes every kind of hint.
#include "../programs/support.h"
#include <cstdint>
#include <cstring>
#include <dlfcn.h>

#if CUDART_VERSION < 13000
#define prefetch cudaMemPrefetchAsync_v2
#define advise cudaMemAdvise_v2
#else
#define prefetch cudaMemPrefetchAsync
#define advise cudaMemAdvise
#endif

__device__ int visits;

extern "C" __global__ void touch(int *page) { *page = ++visits; }
extern "C" __global__ void touch_again(int *page) { *page = 2; }

void ask_double(const char *what, void *page = nullptr) {
  if (void *function = dlsym(RTLD_DEFAULT, what)) ((void (*)(void *))function)(page);
}

// Loads own_profiler.cu, and starts it after the step that $OWN_AFTER names.
int profile_itself(const char *file) {
  if (!strcmp(file, "none")) {
    EXPECT(!dlsym(RTLD_DEFAULT, "cuptiSubscribe"));
    return printf("no CUPTI: %s\n", strstr(dlerror(), "undefined")), 0;
  }
  auto call = [&](const char *name) { ((void (*)())dlsym(dlopen(file, RTLD_NOW | RTLD_LOCAL), name))(); };
  auto reach = [&](const char *step) {
    if (!strcmp(getenv("OWN_AFTER"), step)) call("start_profiler");
  };
  reach("start");
  count_gpus();
  reach("init");
  int *pages = managed_pages(2);
  touch_again<<<1, 1>>>(pages);
  CHECK(cudaDeviceSynchronize());
  reach("kernel");
  touch_again<<<1, 1>>>(pages + WORDS_PER_PAGE);
  CHECK(cudaDeviceSynchronize());
  call("stop_profiler");
  return 0;
}

int main() {
  if (const char *file = getenv("OWN_PROFILER")) return profile_itself(file);
  if (getenv("REPEAT")) {
    int *page = managed_pages(1);
    for (int i = 0; i < 4; i++) {
      touch_again<<<1, 1>>>(page);
      if (i == 0) CHECK(cudaDeviceSynchronize());
    }
    return cudaDeviceSynchronize();
  }
  const cudaMemLocation cpu = {cudaMemLocationTypeHost, 0}, gpu = {cudaMemLocationTypeDevice, 1};
  CHECK(cudaSetDevice(1));
  int *pages = managed_pages(2), *second = pages + WORDS_PER_PAGE, *device, host[50];
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMalloc(&device, 256));

  touch<<<1, 1, 0, stream>>>(pages);
  ask_double("double_wait_for_a_flush");
  CHECK(prefetch(second, PAGE_BYTES, gpu, 0, stream));
  CHECK(cudaMemsetAsync(device, 0, 100, stream));
  CHECK(cudaMemcpyAsync(host, device, 200, cudaMemcpyDeviceToHost, stream));
  ask_double("double_add_others", pages);

  for (int advice = cudaMemAdviseSetReadMostly; advice <= cudaMemAdviseUnsetAccessedBy; advice++)
    CHECK(advise(pages, 2 * PAGE_BYTES, (cudaMemoryAdvise)advice, advice == cudaMemAdviseSetPreferredLocation ? cpu : gpu));
  EXPECT(advise(device, 256, cudaMemAdviseSetReadMostly, gpu) != cudaSuccess && cudaGetLastError());
#if CUDART_VERSION < 13000
  for (int *page : {pages, second}) CHECK(cudaMemPrefetchAsync(page, PAGE_BYTES, cudaCpuDeviceId, stream));
#else
  void *starts[] = {pages, second, pages};
  size_t sizes[] = {PAGE_BYTES, PAGE_BYTES, 8}, firsts[] = {0, 2};
  cudaMemLocation locations[] = {cpu, gpu};
  CHECK(cudaMemPrefetchBatchAsync(starts, sizes, 3, locations, firsts, 2, 0, stream));
#endif
  CHECK(cudaDeviceEnablePeerAccess(0, 0));
  CHECK(cudaDeviceDisablePeerAccess(0));
  CHECK(cudaSetDevice(0));
  CHECK(cudaDeviceEnablePeerAccess(1, 0));
  wait_for_gpus();
  ask_double("double_add_unfinished");
  CHECK(cudaDeviceReset());

  CHECK(cudaSetDevice(0));
  pages = managed_pages(1);
  ask_double("double_add_unfinished");
  touch_again<<<1, 1>>>(pages);
  CHECK(cudaDeviceSynchronize());
}
