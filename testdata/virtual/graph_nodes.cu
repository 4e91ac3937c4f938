// Graphs built node by node, changed after instantiation, and with memory and loops of their own.
#include "check.h"

#if CUDART_VERSION < 13000
#define cudaGraphAddNode cudaGraphAddNode_v2
#define cudaGraphGetEdges cudaGraphGetEdges_v2
#endif

const int PAGE = 1024;
__device__ int total;

__global__ void add(int *sum, int term) { *sum += term; }
__global__ void count_down(int *left, int *rounds, cudaGraphConditionalHandle again) {
  ++*rounds;
  cudaGraphSetConditional(again, --*left > 0);
}

cudaGraph_t new_graph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

void run(cudaGraphExec_t executable, cudaStream_t stream) {
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaStreamSynchronize(stream));
}

void built_and_updated(cudaStream_t stream) {
  int *values = zeroed_managed<int>(4 * PAGE), *target = values, term = 2, seen = 0;
  cudaGraph_t graph = new_graph(), inner = new_graph(), clone;
  cudaGraphNode_t fill, kernel, copy, to_symbol, child, host, twin;

  cudaMemsetParams memset = {values, 0, 40, sizeof(int), 2 * PAGE, 1};
  void *arguments[] = {&target, &term};
  cudaKernelNodeParams call = {(void *)add, 1, 1, 0, arguments}, found;
  cudaHostNodeParams callback = {[](void *seen) { ++*(int *)seen; }, &seen};
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &memset));
  cudaGraphNodeParams generic = {cudaGraphNodeTypeKernel};
  generic.kernel = {call.func, 1, 1, 0, arguments};
  OK(cudaGraphAddNode(&kernel, graph, &fill, nullptr, 1, &generic));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, values + 2 * PAGE, values, 4,
      cudaMemcpyDefault));
  OK(cudaGraphAddMemcpyNodeToSymbol(&to_symbol, graph, &kernel, 1, total, values, 4, 0,
      cudaMemcpyDefault));
  OK(cudaGraphAddHostNode(&host, inner, nullptr, 0, &callback));
  target = values + PAGE + 1;
  OK(cudaGraphAddKernelNode(&twin, inner, &host, 1, &call));
  OK(cudaGraphAddChildGraphNode(&child, graph, &copy, 1, inner));
  OK(cudaGraphDestroy(inner));

  size_t edges;
  cudaMemcpy3DParms copied;
  OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  OK(cudaGraphKernelNodeGetParams(kernel, &found));
  OK(cudaGraphMemcpyNodeGetParams(copy, &copied));
  CHECK(edges == 4 && found.func == (void *)add && *(int *)found.kernelParams[1] == 2);
  CHECK(copied.srcPtr.ptr == values && copied.extent.width == 4 &&
      copied.kind == cudaMemcpyDefault);

  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphUpload(executable, stream));
  run(executable, stream);
  OK(cudaMemcpyFromSymbol(&term, total, 4));
  CHECK(values[2 * PAGE] == 42 && *target == 42 && term == 42 && seen == 1);

  target = values + PAGE, term = 5;
  OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &call));
  OK(cudaGraphExecMemcpyNodeSetParams1D(executable, copy, values + 3 * PAGE, target, 4,
      cudaMemcpyDefault));
  run(executable, stream);
  CHECK(values[0] == 40 && values[3 * PAGE] == 45);

  cudaGraphExecUpdateResultInfo report;
  target = values;
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphNodeFindInClone(&twin, kernel, clone));
  OK(cudaGraphKernelNodeSetParams(twin, &call));
  OK(cudaGraphNodeSetEnabled(executable, fill, 0));
  OK(cudaGraphExecUpdate(executable, clone, &report));
  run(executable, stream);
  run(executable, stream);
  CHECK(values[2 * PAGE] == 50 && seen == 4);
  OK(cudaGraphDestroyNode(twin));
  FAILS(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(executable, clone, &report));
  CHECK(report.result == cudaGraphExecUpdateErrorTopologyChanged);
}

void with_memory(cudaStream_t stream) {
  int *scratch, *kept, result;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&scratch, 4 * PAGE, stream));
  OK(cudaMallocAsync(&kept, 8 * PAGE, stream));
  OK(cudaMemsetAsync(scratch, 0, 4, stream));
  add<<<1, 1, 0, stream>>>(scratch, 7);
  OK(cudaMemcpyAsync(kept + PAGE, scratch, 4, cudaMemcpyDeviceToDevice, stream));
  OK(cudaFreeAsync(scratch, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int launch = 0; launch < 2; launch++) {
    run(executable, stream);
    add<<<1, 1, 0, stream>>>(kept + PAGE, launch);
    OK(cudaMemcpy(&result, kept + PAGE, 4, cudaMemcpyDeviceToHost));
    CHECK(result == 7 + launch);
    OK(cudaFree(kept));
  }
}

void with_loop(cudaStream_t stream) {
  int *counts = zeroed_managed<int>(2 * PAGE);
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node;
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  OK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
      cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  OK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                   cudaStreamCaptureModeGlobal));
  count_down<<<1, 1, 0, stream>>>(counts, counts + PAGE, loop.conditional.handle);
  OK(cudaStreamEndCapture(stream, nullptr));

  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  for (int rounds : {3, 4}) {
    *counts = rounds;
    run(executable, stream);
  }
  CHECK(counts[PAGE] == 7);
}

int main() {
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  built_and_updated(stream);
  with_memory(stream);
  with_loop(stream);
}
