// The hardware check's cases. None uses managed memory.
//
// Usage: cases SCALE --check CASE [ARGUMENT]
#include "../programs/example.h"
#include "slow_writes.h"
#include <algorithm>
#include <dlfcn.h>
#include <mutex>
#include <thread>
#include <vector>

constexpr int BLOCK = 256, SKIPPED = 77;

__device__ __align__(PAGE_BYTES) int table[4 * WORDS_PER_PAGE];

__device__ __noinline__ void add_one(int *to, const int *from) { *to = *from + 1; }

__global__ void copy_every(int *to, const int *from, size_t step, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) add_one(to + i * step, from + i * step);
}

__host__ __device__ unsigned scatter(unsigned round, unsigned index, unsigned pages) {
  unsigned value = (round * 0x9e3779b9u + index + 1) * 0x45d9f3bu;
  return (value ^ value >> 15) % pages;
}

// All of a block's threads go to one page, or each to its own.
__global__ void visit(int *words, unsigned round, unsigned pages, bool by_block) {
  unsigned index = by_block ? blockIdx.x : blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(words + size_t(scatter(round, index, pages)) * WORDS_PER_PAGE, 1);
}

__global__ void meet(int *page, volatile int *wait_for, volatile int *signal) {
  *page += 1;
  if (signal) *signal = 1;
  while (wait_for && !*wait_for) {}
}

__global__ void from_table(int *to, int row) { *to = table[row * WORDS_PER_PAGE]++; }

__global__ void on_heap(int **block) {
  int *words = (int *)malloc(3 * PAGE_BYTES);
  for (int page = 0; page < 3; page++) words[page * WORDS_PER_PAGE] = page;
  *block = words;
}

__global__ void tally(int *to, const int *from, int *total) {
  to[threadIdx.x] = from[threadIdx.x];
  atomicAdd(total, 1);
}

[[noreturn]] static void skip(const char *why) {
  puts(why);
  exit(SKIPPED);
}

static int *page(int *words, size_t number) { return words + number * WORDS_PER_PAGE; }

// Zeros, from the start of a page.
static int *device_pages(size_t pages) {
  char *bytes;
  CHECK(cudaMalloc(&bytes, (pages + 1) * PAGE_BYTES));
  CHECK(cudaMemset(bytes, 0, (pages + 1) * PAGE_BYTES));
  CHECK(cudaDeviceSynchronize());
  return (int *)(bytes + -(size_t)bytes % PAGE_BYTES);
}

// Of the first word of each page.
static void print_pages(const int *words, size_t pages) {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  std::vector<int> firsts(pages);
  CHECK(cudaMemcpy2D(firsts.data(), sizeof(int), words, PAGE_BYTES, sizeof(int), pages, cudaMemcpyDeviceToHost));
  print_result(firsts.data(), pages);
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

static int *new_flag() {
  int *flag;
  CHECK(cudaMallocHost(&flag, sizeof(int)));
  *flag = 0;
  return flag;
}

// Ends a capture, which must hold nothing of uvmprof's.
static void replay_one_node(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  size_t nodes = 0;
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT(nodes == 1);
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, stream));
}

// Calls a function of a library whose header this program does without.
template <class... Arguments> int call(const char *library, const char *name, Arguments... arguments) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL), *function = handle ? dlsym(handle, name) : nullptr;
  if (!function) fprintf(stderr, "%s\n", dlerror()), exit(1);
  return ((int (*)(Arguments...))function)(arguments...);
}

static const char *const DRIVER = "libcuda.so.1";
static const char *const UNPROBED = ".version 7.0 .target sm_70 .address_size 64 .entry store(.param .u64 to) {"
                                    ".reg .u64 at; ld.param.u64 at, [to]; st.global.u32 [at], 1; ret; }";

// A client of CUPTI, which counts the kernels in its buffers.
namespace client {
constexpr int CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, MULTIPLE_SUBSCRIBERS = 39;
static const char *library;
static std::vector<std::pair<void *, size_t>> buffers;
static std::mutex lock;
static void on_call() {}
static void on_request(void **buffer, size_t *bytes, size_t *most) { *buffer = calloc(1, *bytes = 1 << 20), *most = 0; }
static void on_complete(void *, unsigned, void *buffer, size_t, size_t valid) {
  std::lock_guard<std::mutex> held(lock);
  if (valid) buffers.emplace_back(buffer, valid);
}
static int count_kernels() {
  std::lock_guard<std::mutex> held(lock);
  int kernels = 0;
  for (auto buffer : buffers)
    for (int *record = nullptr; !call(library, "cuptiActivityGetNextRecord", buffer.first, buffer.second, &record);) kernels += *record == CONCURRENT_KERNEL;
  return kernels;
}
static int subscribe() {
  void *subscriber;
  int status = call(library, "cuptiSubscribe", &subscriber, on_call, nullptr);
  fprintf(stderr, "cuptiSubscribe gave %d\n", status);
  return status;
}
}  // namespace client

struct Cases : Example {
  using Example::Example;
  int gpu = 0, launch = 0;

  void use(int chosen) { CHECK(cudaSetDevice(gpu = chosen)), launch = 0; }

  void copy(int *to, const int *from, size_t step, int count, cudaStream_t stream = nullptr) {
    copy_every<<<(count + BLOCK - 1) / BLOCK, BLOCK, 0, stream>>>(to, from, step, count);
    claim_copy(to, from, step, count);
    launch++;
  }

  void claim_copy(const int *to, const int *from, size_t step, int count) const {
    for (int i = 0; i < (step == 1 ? 1 : count); i++) {
      claim(gpu, launch, READ, from + i * step, step == 1 ? count : 1);
      claim(gpu, launch, WRITE, to + i * step, step == 1 ? count : 1);
    }
  }

  void visit_pages(int *words, unsigned pages, int blocks, bool by_block, cudaStream_t stream = nullptr) {
    visit<<<blocks, by_block ? BLOCK : 32, 0, stream>>>(words, launch, pages, by_block);
    for (int index = 0; index < blocks * (by_block ? 1 : 32); index++) claim(gpu, launch, UPDATE, page(words, scatter(launch, index, pages)), 1);
    launch++;
  }

  void meeting(int *own, int *wait_for, int *signal, cudaStream_t stream) {
    meet<<<1, 1, 0, stream>>>(own, wait_for, signal);
    claim(gpu, launch, UPDATE, own, 1);
    claim(gpu, launch, READ, wait_for, wait_for != nullptr);
    claim(gpu, launch++, WRITE, signal, signal != nullptr);
  }

  void describe() const {
    int driver;
    CHECK(cudaDriverGetVersion(&driver));
    printf("driver for CUDA %d.%d\n", driver / 1000, driver % 1000 / 10);
    for (int one = 0; one < gpus; one++) {
      cudaDeviceProp it;
      CHECK(cudaGetDeviceProperties(&it, one));
      printf("gpu%d: %s, sm_%d%d, %d SMs, %zu MiB, pages on demand: %s\n", one, it.name, it.major, it.minor, it.multiProcessorCount,
             it.totalGlobalMem >> 20, it.concurrentManagedAccess ? "yes" : "no");
    }
  }

  // Dense, strided and scattered.
  void pages() {
    for (int one = 0; one < gpus; one++) {
      use(one);
      const int count = 64 * scale;
      int *to = device_pages(count), *from = device_pages(count);
      copy(to + 100, from + 3000, 1, count / 2 * WORDS_PER_PAGE);
      copy(from, to, 3 * WORDS_PER_PAGE, count / 3);
      visit_pages(from, count, scale, false);
      print_pages(from, count);
    }
  }

  void peers() {
    int can = 0;
    if (gpus > 1) CHECK(cudaDeviceCanAccessPeer(&can, 0, gpus - 1));
    if (!can) skip("it needs two GPUs with peer access");
    use(gpus - 1);
    int *theirs = device_pages(16);
    use(0);
    CHECK(cudaDeviceEnablePeerAccess(gpus - 1, 0));
    copy(theirs, device_pages(16), 2 * WORDS_PER_PAGE, 8);
    print_pages(theirs, 16);
  }

  // Launches follow one another with no wait, and share some of their pages. Then two streams race.
  void sm_order() {
    const int blocks = 8 * scale, count = 4 * blocks, rounds = 4 + scale;
    int *words = device_pages(count);
    cudaStream_t streams[] = {new_stream(), new_stream()};
    for (int round = 0; round < 2 * rounds; round++) visit_pages(words, count, blocks, true, streams[round < rounds ? 0 : round % 2]);
    print_pages(words, count);
  }

  // Pages so far apart that each takes a slot of the ring, which so goes round many times.
  void host_order() {
    const int apart = 64, count = 32 * scale;
    int *words = device_pages(size_t(apart) * count);
    for (int round = 0; round < apart / 2; round++) copy(page(words, round), page(words, apart - 1 - round), apart * WORDS_PER_PAGE, count);
    print_pages(words, apart);
  }

  // Through the driver, with a CUfunction or a CUkernel.
  void by_handle(bool as_kernel) {
    void *handle;
    CHECK(as_kernel ? cudaGetKernel((cudaKernel_t *)&handle, (void *)from_table) : cudaGetFuncBySymbol((cudaFunction_t *)&handle, (void *)from_table));
    int *to = device_pages(1), row = 2;
    void *arguments[] = {&to, &row};
    EXPECT(!call(DRIVER, "cuLaunchKernel", handle, 1, 1, 1, 1, 1, 1, size_t(0), nullptr, &arguments[0], nullptr));
    claim_table(to, row);
  }

  void store(void *handle, int *to, cudaStream_t stream = nullptr) {
    void *arguments[] = {&to};
    EXPECT(!call(DRIVER, "cuLaunchKernel", handle, 1, 1, 1, 1, 1, 1, size_t(0), stream, &arguments[0], nullptr));
    claim(gpu, launch++, WRITE, to, 1);
  }

  static void *load_library() {
    void *library;
    EXPECT(!call(DRIVER, "cuLibraryLoadData", &library, UNPROBED, nullptr, nullptr, size_t(0), nullptr, nullptr, size_t(0)));
    return library;
  }

  // From a call that uvmprof does not see, so that it has to ask what the handle is.
  void unseen_kernel() {
    int *to = device_pages(1);
    void *kernel;
    EXPECT(!call(DRIVER, "cuLibraryEnumerateKernels", &kernel, 1, load_library()));
    store(kernel, to);
    print_pages(to, 1);
  }

  void load_beside_kernel() {
    int *words = device_pages(2), *flag = new_flag();
    meeting(words, flag, nullptr, new_stream());
    void *library = load_library(), *kernel;
    *(volatile int *)flag = 1;
    CHECK(cudaDeviceSynchronize());
    EXPECT(!call(DRIVER, "cuLibraryGetKernel", &kernel, library, "store"));
    store(kernel, page(words, 1));
    print_pages(words, 2);
  }

  void load_in_capture() {
    int *to = device_pages(1);
    cudaStream_t stream = new_stream();
    void *module, *function;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT(!call(DRIVER, "cuModuleLoadData", &module, UNPROBED));
    EXPECT(!call(DRIVER, "cuModuleGetFunction", &function, module, "store"));
    store(function, to, stream);
    replay_one_node(stream);
    print_pages(to, 1);
  }

  void variables() {
    int *to = device_pages(1);
    for (int row : {3, 1, 3}) from_table<<<1, 1>>>(to, row), claim_table(to, row);
  }

  void claim_table(const int *to, int row) {
    int *rows;
    CHECK(cudaGetSymbolAddress((void **)&rows, table));
    claim(gpu, launch, UPDATE, page(rows, row), 1);
    claim(gpu, launch++, WRITE, to, 1);
    print_pages(to, 1);
  }

  void heap() {
    int **block = (int **)device_pages(1), *words;
    on_heap<<<1, 1>>>(block);
    CHECK(cudaMemcpy(&words, block, sizeof words, cudaMemcpyDeviceToHost));
    claim(gpu, 0, WRITE, block, 1);
    for (int number = 0; number < 3; number++) claim(gpu, 0, WRITE, page(words, number), 1);
    print_pages(device_pages(1), 1);
  }

  // While a kernel waits for the host, the host launches others for the first time, and waits for them.
  void waits() {
    int *words = device_pages(8), *flag = new_flag();
    cudaFuncAttributes loaded;  // Or the driver itself would wait, to load it.
    CHECK(cudaFuncGetAttributes(&loaded, copy_every));
    cudaStream_t slow = new_stream(), fast = new_stream();
    meeting(words, flag, nullptr, slow);
    for (int round = 1; round < 4; round++) {
      copy(page(words, round), page(words, 4 + round), 1, 1, fast);
      CHECK(cudaStreamSynchronize(fast));
    }
    *(volatile int *)flag = 1;
    print_pages(words, 8);
  }

  // The first launch of all is made beside a capture in the strictest mode.
  void capture() {
    int *words = device_pages(4);
    cudaStream_t captured = new_stream(), other = new_stream();
    CHECK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    copy_every<<<1, 1, 0, captured>>>(page(words, 1), words, 1, 1);
    copy(page(words, 3), page(words, 2), 1, 1, other);
    replay_one_node(captured);
    claim_copy(page(words, 1), words, 1, 1);
    print_pages(words, 4);
  }

  // One thread's kernel waits for another's, which on a shared default stream would never start.
  void threads() {
    int *words = device_pages(3);
    meeting(words, page(words, 2), nullptr, nullptr);
    std::thread([&] {
      meeting(page(words, 1), nullptr, page(words, 2), nullptr);
      CHECK(cudaStreamSynchronize(nullptr));
    }).join();
    print_pages(words, 3);
  }

  void reset() {
    for (int round = 0; round < 2; round++) {
      int *words = device_pages(2);
      copy(page(words, 1), words, 1, 1);
      print_pages(words, 2);
      CHECK(cudaDeviceReset());
    }
  }

  // Prints the address, reads, writes and atomics of each page.
  void counts() {
    int *words = device_pages(3), blocks = 4 * scale, threads = blocks * BLOCK;
    tally<<<blocks, BLOCK>>>(page(words, 1), words, page(words, 2));
    const Access kinds[] = {READ, WRITE, UPDATE};
    for (int kind = 0; kind < 3; kind++) {
      claim(gpu, 0, kinds[kind], page(words, kind), 1);
      printf("count %zu %d %d %d\n", (size_t)page(words, kind), (kind == 0) * threads, (kind == 1) * threads, (kind == 2) * threads);
    }
    print_pages(words, 3);
  }

  void slices() {
    int *words = device_pages(4);
    write_slowly<<<1, 1>>>(words);
    claim(gpu, 0, WRITE, words, 4 * WORDS_PER_PAGE);
    print_pages(words, 4);
  }

  // A memset, two kernels and a copy, before a reset and again before the exit.
  void timed_work() {
    for (int round = 0; round < 2; round++) {
      if (round) CHECK(cudaDeviceReset());
      int *words, host[50];
      CHECK(cudaMalloc(&words, 2 * PAGE_BYTES));
      cudaStream_t stream = new_stream();
      CHECK(cudaMemsetAsync(words, 0, 1000, stream));
      copy(page(words, 1), words, 1, 50, stream);
      meeting(words, nullptr, nullptr, stream);
      CHECK(cudaMemcpyAsync(host, page(words, 1), sizeof host, cudaMemcpyDeviceToHost, stream));
      CHECK(cudaStreamSynchronize(stream));
      print_result(host, 50);
    }
  }

  void take_cupti() {
    int *words = device_pages(2);
    copy(page(words, 1), words, 1, 1);
    CHECK(cudaDeviceSynchronize());
    EXPECT(client::subscribe() == 0);
    EXPECT(!call(client::library, "cuptiActivityRegisterCallbacks", client::on_request, client::on_complete));
    EXPECT(!call(client::library, "cuptiActivityEnable", client::CONCURRENT_KERNEL));
    copy(words, page(words, 1), 1, 1);
    print_pages(words, 2);
    EXPECT(!call(client::library, "cuptiActivityFlushAll", client::FLUSH_FORCED));
    EXPECT(client::count_kernels() > 0);
  }

  static void take_cupti_twice() { EXPECT(client::subscribe() == 0 && client::subscribe() == client::MULTIPLE_SUBSCRIBERS); }

  // Prints the seconds for each launch of a tiny kernel, in the fastest of some runs.
  void launches(int runs, bool waits_for_each) const {
    const int count = 50 * scale;
    int *words = device_pages(2);
    double fastest = 1e9;
    for (int run = 0; run <= runs; run++) {
      auto began = std::chrono::steady_clock::now();
      for (int one = 0; one < count; one++) {
        meet<<<1, 1>>>(words, nullptr, nullptr);
        if (waits_for_each || one == count - 1) CHECK(cudaDeviceSynchronize());
      }
      if (run) fastest = std::min(fastest, std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    }
    printf("seconds %.12f\n", fastest / count);
    print_pages(words, 1);
  }
};

int main(int argc, char **argv) {
  EXPECT(argc >= 4);
  int gpus;
  if (CUDART_VERSION >= 13000 && cudaGetDeviceCount(&gpus) == cudaErrorInsufficientDriver) skip("the driver is too old for CUDA 13");
  Cases cases(argc, argv);
  cases.use(0);
  client::library = argv[argc - 1];
  auto is = [&](const char *name) { return !strcmp(argv[3], name); };
  if (is("describe")) cases.describe();
  else if (is("pages")) cases.pages();
  else if (is("peers")) cases.peers();
  else if (is("sm-order")) cases.sm_order();
  else if (is("host-order")) cases.host_order();
  else if (is("function") || is("kernel")) cases.by_handle(is("kernel"));
  else if (is("unseen-kernel")) cases.unseen_kernel();
  else if (is("load-beside-kernel")) cases.load_beside_kernel();
  else if (is("load-in-capture")) cases.load_in_capture();
  else if (is("variables")) cases.variables();
  else if (is("heap")) cases.heap();
  else if (is("waits")) cases.waits();
  else if (is("capture")) cases.capture();
  else if (is("threads")) cases.threads();
  else if (is("reset")) cases.reset();
  else if (is("counts")) cases.counts();
  else if (is("slices")) cases.slices();
  else if (is("timed")) cases.timed_work();
  else if (is("take-cupti")) cases.take_cupti();
  else if (is("take-cupti-twice")) Cases::take_cupti_twice();
  else if (is("queued") || is("awaited")) cases.launches(atoi(argv[argc - 1]), is("awaited"));
  else EXPECT(!"there is such a case");
}
