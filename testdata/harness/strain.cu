// Strains the recorder in the way that the first argument names, at the size that the second gives,
// and prints the process's peak memory in KiB.
#include "../programs/support.h"
#include <atomic>
#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <string>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vector>

// Further apart than the pages of one record of the ring.
constexpr size_t RECORD_WORDS = 64 * WORDS_PER_PAGE;

__global__ void store(int *word) { *word = 1; }
__global__ void spin(volatile int *flag) { while (!*flag) {} }
__global__ void scatter(int *words, size_t stride) { words[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }

// `clock_gettime` and `dladdr` stand in for the C library's, to hold up the profiler's threads.
static std::atomic<bool> hold_drain, drain_is_held, hold_lookups;

static bool is_thread(const char *name) {
  char own[16];
  return prctl(PR_GET_NAME, own) == 0 && strcmp(own, name) == 0;
}

extern "C" int clock_gettime(clockid_t clock, timespec *time) noexcept {
  if (hold_drain && is_thread("uvmprof-drain"))
    for (drain_is_held = true; hold_drain;) usleep(1000);
  return (int)syscall(SYS_clock_gettime, clock, time);
}

extern "C" int dladdr(const void *address, Dl_info *info) noexcept {
  while (hold_lookups && is_thread("uvmprof-sites")) usleep(1000);
  return dladdr1(address, info, nullptr, 0);
}

static int *untouched(size_t words) {
  int *first;
  CHECK(cudaMallocManaged(&first, words * sizeof(int)));
  return first;
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// A collector that finds the ring full keeps its stream busy.
static void overfill_ring(int *words, int records, cudaStream_t stream) {
  hold_drain = true;
  while (!drain_is_held) usleep(1000);
  scatter<<<records / 100, 100, 0, stream>>>(words, RECORD_WORDS);
  while (!*(volatile int *)&words[(records - 1) * RECORD_WORDS]) usleep(1000);
  sleep(1);
  EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady);
}

int main(int, char **argv) {
  const std::string name = argv[1];
  const int size = atoi(argv[2]);
  hold_lookups = name == "line-tables";
  int *flag = managed_pages(1);
  cudaStream_t stream = new_stream(), other = new_stream();
  // Loading a kernel would wait for one that spins.
  for (auto kernel : {(void *)store, (void *)spin, (void *)scatter}) {
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
  }

  if (name == "launches") {
    int *pages = managed_pages(7);
    for (int n = 0; n < size; n++) store<<<1, 1>>>(pages + n % 7 * WORDS_PER_PAGE);
  } else if (name == "allocations") {
    std::vector<int *> all(size);
    for (auto &one : all) one = untouched(WORDS_PER_PAGE);
    for (int n = 0; n < size; n += 100) store<<<1, 1>>>(all[n]);
    CHECK(cudaDeviceSynchronize());
    for (int *one : all) CHECK(cudaFree(one));
  } else if (name == "gibibytes") {
    const size_t words = (size_t(1) << 30) / sizeof(int);
    int *vast = untouched(size * words);
    for (int gpu = 0; gpu < count_gpus(); gpu++) {
      CHECK(cudaSetDevice(gpu));
      scatter<<<size, 8>>>(vast, words / 8);
    }
  } else if (name == "stalled") {
    int *words = untouched(size * RECORD_WORDS);
    overfill_ring(words, size, stream);
    for (int n = 0; n < 10; n++) store<<<1, 1, 0, stream>>>(flag);
    hold_drain = false;
  } else if (name == "behind-spin") {
    int *words = untouched(size * RECORD_WORDS);
    spin<<<1, 1, 0, other>>>(flag);
    overfill_ring(words, size, stream);
    store<<<1, 1, 0, stream>>>(flag);
    hold_drain = false;
  } else if (name == "streams") {
    int *pages = managed_pages(size);
    std::vector<cudaStream_t> streams(32);
    for (auto &one : streams) one = new_stream();
    spin<<<1, 1, 0, other>>>(flag);
    for (int n = 0; n < size; n++) store<<<1, 1, 0, streams[n % 32]>>>(pages + n * WORDS_PER_PAGE);
    for (auto one : streams) CHECK(cudaStreamSynchronize(one));
    *(volatile int *)flag = 1;
  } else if (name == "each-gpu") {
    int *pages = managed_pages(count_gpus());
    for (int gpu = 0; gpu < count_gpus(); gpu++) {
      CHECK(cudaSetDevice(gpu));
      store<<<1, 1>>>(pages + gpu * WORDS_PER_PAGE);
      CHECK(cudaDeviceSynchronize());
      EXPECT(pages[gpu * WORDS_PER_PAGE] == 1);
    }
  } else if (name == "line-tables") {
    store<<<1, 1>>>(flag);
    CHECK(cudaDeviceSynchronize());
    sleep(1);
    raise(SIGKILL);
  }
  wait_for_gpus();
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss);
}
