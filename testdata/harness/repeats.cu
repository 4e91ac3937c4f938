// Launches that repeat, and some that only seem to. Each case prints what it computed.
//
// Usage: repeats CASE
#include "../programs/support.h"
#include <cstring>
#include <cuda.h>
#include <thread>
#include <utility>
#include <vector>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

constexpr int PAGES = 8, WORDS = PAGES * WORDS_PER_PAGE, BLOCK = 256, GRID = WORDS / BLOCK, STEPS = 10;

__device__ __align__(4096) int totals[WORDS_PER_PAGE];
__constant__ int chosen;

struct Step {
  int *to;
  const int *from;
  int words, time;
};

__global__ void advance(Step step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < step.words) step.to[i] = step.from[i] + step.time;
}

__global__ void through_shared(int *words, int bytes) {
  extern __shared__ int staged[];
  staged[bytes / 4 - 1] = 5;
  words[0] += staged[bytes / 4 - 1];
  totals[0]++;
}

__global__ void by_index(int *words) { words[words[0]++ % PAGES * WORDS_PER_PAGE + 1] = 1; }
__global__ void by_atomic(int *words) { words[atomicAdd(words, 1) % PAGES * WORDS_PER_PAGE + 1] = 1; }
__global__ void by_constant(int *words) { words[chosen * WORDS_PER_PAGE] = 1; }
__global__ void by_clock(int *words) { words[2 + clock() % 2] = 0; }

__global__ void by_branch(int *words) {
  if (words[0]++ % 2 == 0) words[WORDS_PER_PAGE] = 1;
}

__global__ void by_sm(int *words) {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  words[2 + sm] = 0;
}

__device__ __noinline__ void bump(int *words) { words[words[0]++ % PAGES * WORDS_PER_PAGE + 1] = 1; }
__device__ void (*bumper)(int *) = bump;
__global__ void by_call(int *words) { bump(words); }
__global__ void by_pointer(int *words) { bumper(words); }

// Data steers it, but not its accesses.
__global__ void collatz(int *words) {
  int steps = 0;
  for (int n = words[threadIdx.x] + 1; n > 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  words[threadIdx.x] = steps;
}

__global__ void await(const volatile int *flag) {
  while (*flag == 0) {}
}

static void finish(const int *words) {
  wait_for_gpus();
  print_result(words, WORDS);
}

static void iterate(int *a, int *b, cudaStream_t stream, int words = WORDS) {
  for (int time = 0; time < STEPS; time++, std::swap(a, b)) advance<<<GRID, BLOCK, 0, stream>>>({a, b, words, time});
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

static void keys(int *a, int *b) {
  iterate(a, b, nullptr);
  advance<<<GRID, BLOCK>>>({a, b, WORDS / 2, 0});
  advance<<<GRID / 2, BLOCK>>>({a, b, WORDS, 0});
  advance<<<GRID, BLOCK / 2>>>({a, b, WORDS, 0});
  for (int time = 0; time < 2; time++) collatz<<<1, 32>>>(a);
}

static void unproven(int *a, int *) {
  for (auto kernel : {by_index, by_atomic, by_constant, by_clock, by_branch, by_sm, by_call, by_pointer})
    for (int time = 0; time < 2; time++) {
      CHECK(cudaMemcpyToSymbol(chosen, &time, sizeof time));
      kernel<<<1, 1>>>(a);
    }
}

static void attributes(int *a, int *) {
  const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
  const int bytes = 80 << 10;
  through_shared<<<1, 1, 4>>>(a, 4);
  CHECK(cudaFuncSetCacheConfig(through_shared, cudaFuncCachePreferShared));
  CHECK(cudaFuncSetAttribute(through_shared, limit, bytes));
  for (int time = 0; time < 3; time++) through_shared<<<1, 1, bytes>>>(a, bytes);
  CHECK(cudaGetLastError());
  CHECK(cudaFuncSetAttribute(through_shared, limit, 4));
  through_shared<<<1, 1, bytes>>>(a, bytes);
  EXPECT(cudaGetLastError() != cudaSuccess);
  int total = 0;
  CHECK(cudaMemcpyFromSymbol(&total, totals, sizeof total));
  EXPECT(total == 4);

  cudaFunction_t function;
  CUmodule module;
  unsigned count;
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void *>(advance)));
  DRIVER(cuFuncGetModule(&module, function));
  DRIVER(cuModuleGetFunctionCount(&count, module));
  std::vector<CUfunction> all(count);
  DRIVER(cuModuleEnumerateFunctions(all.data(), count, module));
  for (CUfunction each : all) {
    const char *name;
    DRIVER(cuFuncGetName(&name, each));
    puts(name);
  }
}

static void streams(int *a, int *b) {
  const cudaStream_t first = new_stream(), second = new_stream();
  int *c = managed_pages(PAGES), *d = managed_pages(PAGES);
  for (int time = 0; time < 4 * STEPS; time++) {
    advance<<<GRID, BLOCK, 0, first>>>({a, b, WORDS, time});
    advance<<<GRID, BLOCK, 0, second>>>({c, d, WORDS / 2, time});
    by_index<<<1, 1, 0, second>>>(d);
  }
}

static void threads(int *a, int *b) {
  for (int turn = 0; turn < 2; turn++)
    std::thread([&] {
      iterate(a, b, cudaStreamPerThread);
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
}

// The first launches cannot run until the host has queued all, and one on another stream.
static void held(int *a, int *b) {
  int *flag = managed_pages(1);
  cudaFuncAttributes loaded;
  for (const void *kernel : {(void *)advance, (void *)by_atomic, (void *)collatz}) CHECK(cudaFuncGetAttributes(&loaded, kernel));
  const cudaStream_t first = new_stream(), second = new_stream();
  advance<<<1, 1, 0, first>>>({a, b, 0, 0});
  await<<<1, 1, 0, first>>>(flag);
  iterate(a, b, first);
  for (int time = 0; time < 2; time++) collatz<<<1, 32, 0, first>>>(a);
  by_atomic<<<1, 1, 0, second>>>(flag);
}

static void lifetimes(int *a, int *) {
  for (int turn = 0; turn < 2; turn++) {
    int *scratch = managed_pages(PAGES + 512);
    iterate(a, scratch, nullptr);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFree(scratch));
  }
}

static void graphs(int *a, int *b) {
  const cudaStream_t stream = new_stream(), other = new_stream();
  const auto capture = [&](int words, bool is_proven) {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    iterate(a, b, stream, words);
    if (!is_proven) by_index<<<1, 1, 0, stream>>>(a);
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
  };
  cudaGraphExec_t executable;
  const auto launch_thrice = [&] {
    for (cudaStream_t each : {stream, stream, other}) {
      CHECK(cudaGraphLaunch(executable, each));
      if (each == stream) CHECK(cudaStreamSynchronize(stream));
    }
    CHECK(cudaDeviceSynchronize());
  };
  const cudaGraph_t graph = capture(WORDS / 2, true);
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  launch_thrice();

  cudaGraphNode_t nodes[STEPS];
  size_t count = STEPS;
  CHECK(cudaGraphGetNodes(graph, nodes, &count));
  cudaKernelNodeParams parameters;
  CHECK(cudaGraphKernelNodeGetParams(nodes[0], &parameters));
  for (Step step : {Step{a, b, WORDS / 2, 77}, Step{a, b, WORDS, 99}}) {
    void *arguments[] = {&step};
    parameters.kernelParams = arguments;
    CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[0], &parameters));
    launch_thrice();
  }
  CHECK(cudaGraphNodeSetEnabled(executable, nodes[0], 0));
  launch_thrice();
  cudaGraphExecUpdateResultInfo result;
  CHECK(cudaGraphExecUpdate(executable, capture(WORDS / 4, true), &result));
  launch_thrice();

  CHECK(cudaGraphInstantiateWithFlags(&executable, capture(WORDS, false), 0));
  launch_thrice();
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  int *a = managed_pages(PAGES), *b = managed_pages(PAGES);
  if (!strcmp(argv[1], "exit")) return iterate(a, b, nullptr), 0;
  if (!strcmp(argv[1], "reset")) {
    iterate(a, b, nullptr);
    CHECK(cudaDeviceReset());
    a = managed_pages(PAGES), b = managed_pages(PAGES);
    iterate(a, b, nullptr);
  }
  if (!strcmp(argv[1], "fault")) {
    int *gone = managed_pages(1024);
    iterate(a, gone, nullptr);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFree(gone));
    advance<<<GRID, BLOCK>>>({a, gone, WORDS, 0});
    return cudaDeviceSynchronize() != cudaErrorIllegalAddress;
  }
  const std::pair<const char *, void (*)(int *, int *)> cases[] = {
      {"keys", keys},       {"unproven", unproven}, {"attributes", attributes}, {"streams", streams},
      {"threads", threads}, {"held", held},         {"lifetimes", lifetimes},   {"graphs", graphs}};
  for (const auto &[name, run] : cases)
    if (!strcmp(argv[1], name)) run(a, b);
  finish(a);
}
