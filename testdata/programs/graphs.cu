// Graphs: one built node by node and then changed, one with memory of its own, and one captured
// across all GPUs.
#include "example.h"
#include <vector>

__global__ void add(int *to, const int *from) { *to += *from + 1; }

static cudaGraphExec_t instantiated(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  int *pages = managed_pages(6 + example.gpus);
  auto page = [&](int n) { return pages + n * WORDS_PER_PAGE; };
  auto claim = [&](int gpu, int launch, int *to, int *from) {
    example.claim(gpu, launch, UPDATE, to, 1);
    example.claim(gpu, launch, READ, from, 1);
  };
  std::vector<cudaStream_t> streams(example.gpus);
  std::vector<cudaEvent_t> events(example.gpus);
  for (int gpu = example.gpus - 1; gpu >= 0; gpu--) {
    CHECK(cudaSetDevice(gpu));
    CHECK(cudaStreamCreateWithFlags(&streams[gpu], cudaStreamNonBlocking));
    CHECK(cudaEventCreateWithFlags(&events[gpu], cudaEventDisableTiming));
  }

  // The node that runs last is made first.
  int *to = page(2), *from = page(1);
  void *arguments[] = {&to, &from};
  cudaKernelNodeParams kernel = {(void *)add, 1, 1, 0, arguments, nullptr};
  cudaGraph_t graph;
  cudaGraphNode_t last, first, copy;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&last, graph, nullptr, 0, &kernel));
  to = page(1), from = page(0);
  CHECK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
#if CUDART_VERSION >= 13000
  CHECK(cudaGraphAddDependencies(graph, &first, &last, nullptr, 1));
#else
  CHECK(cudaGraphAddDependencies(graph, &first, &last, 1));
#endif
  CHECK(cudaGraphAddMemcpyNode1D(&copy, graph, &last, 1, page(3), page(2), sizeof(int), cudaMemcpyDefault));
  cudaGraphExec_t built = instantiated(graph);
  CHECK(cudaGraphLaunch(built, streams[0]));
  claim(0, 0, page(1), page(0));
  claim(0, 0, page(2), page(1));

  to = page(4), from = page(3);
  CHECK(cudaGraphExecKernelNodeSetParams(built, last, &kernel));
  CHECK(cudaGraphExecMemcpyNodeSetParams1D(built, copy, page(5), page(4), sizeof(int), cudaMemcpyDefault));
  CHECK(cudaGraphNodeSetEnabled(built, first, 0));
  CHECK(cudaGraphLaunch(built, streams[0]));
  claim(0, 1, page(4), page(3));

  int *scratch;
  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  CHECK(cudaMallocAsync(&scratch, PAGE_BYTES, streams[0]));
  CHECK(cudaMemsetAsync(scratch, 0, sizeof(int), streams[0]));
  add<<<1, 1, 0, streams[0]>>>(page(5), scratch);
  CHECK(cudaFreeAsync(scratch, streams[0]));
  CHECK(cudaStreamEndCapture(streams[0], &graph));
  CHECK(cudaGraphLaunch(instantiated(graph), streams[0]));
  claim(0, 2, page(5), scratch);

  CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
  for (int gpu = 0; gpu < example.gpus; gpu++) {
    CHECK(cudaSetDevice(gpu));
    if (gpu > 0) CHECK(cudaStreamWaitEvent(streams[gpu], events[gpu - 1]));
    add<<<1, 1, 0, streams[gpu]>>>(page(6 + gpu), page(5 + gpu));
    CHECK(cudaEventRecord(events[gpu], streams[gpu]));
    claim(gpu, gpu == 0 ? 3 : 0, page(6 + gpu), page(5 + gpu));
  }
  CHECK(cudaSetDevice(0));
  CHECK(cudaStreamWaitEvent(streams[0], events.back()));
  CHECK(cudaStreamEndCapture(streams[0], &graph));
  cudaGraphExec_t spanning = instantiated(graph);
  example.timed([&] { CHECK(cudaGraphLaunch(spanning, streams[0])); });

  EXPECT(*page(5 + example.gpus) == 4 + example.gpus);
  print_result(pages, (6 + example.gpus) * WORDS_PER_PAGE);
}
