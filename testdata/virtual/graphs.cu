// A capture that forks and joins runs nothing until its graph is launched.
#include "check.h"

__global__ void add(int *sum, const int *term) { *sum += *term; }

int main() {
  int *values = zeroed_managed<int>(4), *one = values, *left = values + 1, *right = values + 2;
  *one = 1;
  cudaStream_t origin, branch;
  cudaEvent_t fork, join;
  OK(cudaStreamCreate(&origin));
  OK(cudaStreamCreate(&branch));
  OK(cudaEventCreate(&fork));
  OK(cudaEventCreate(&join));

  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, origin>>>(left, one);
  OK(cudaEventRecord(fork, origin));
  OK(cudaStreamWaitEvent(branch, fork));
  add<<<1, 1, 0, branch>>>(right, left);
  OK(cudaEventRecord(join, branch));
  OK(cudaStreamWaitEvent(origin, join));
  OK(cudaMemcpyAsync(values + 3, right, sizeof(int), cudaMemcpyDefault, origin));
  OK(cudaStreamEndCapture(origin, &graph));
  CHECK(*left == 0);

  size_t nodes;
  cudaGraphExec_t executable;
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 3);
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphDestroy(graph));
  for (int launch = 0; launch < 3; launch++) OK(cudaGraphLaunch(executable, origin));
  OK(cudaStreamSynchronize(origin));
  CHECK(*left == 3 && values[3] == 1 + 2 + 3);
  OK(cudaGraphExecDestroy(executable));

  OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  FAILS(cudaErrorStreamCaptureUnsupported, cudaMalloc(&one, 4));
  FAILS(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(origin, &graph));
}
