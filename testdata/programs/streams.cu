// Launches that overlap on one GPU: a kernel waits on one stream while others run and are
// collected on a second. Then a captured graph runs twice, and the device is reset and used again.
#include "example.h"

__global__ void touch(int *page, volatile int *wait_for, volatile int *signal) {
  *page += 1;
  if (signal) *signal = 1;
  while (wait_for && !*wait_for) {}
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  CHECK(cudaSetDevice(0));
  const int quick = 3 * example.scale;
  int *flag, *pages = managed_pages(quick + 3), launch = 0;
  auto page = [&](int n) { return pages + n * WORDS_PER_PAGE; };
  CHECK(cudaMallocHost(&flag, sizeof(int)));
  *flag = 0;
  cudaStream_t slow, fast;
  CHECK(cudaStreamCreateWithFlags(&slow, cudaStreamNonBlocking));
  CHECK(cudaStreamCreateWithFlags(&fast, cudaStreamNonBlocking));

  example.timed([&] {
    touch<<<1, 1, 0, slow>>>(page(0), flag, nullptr);
    for (int n = 1; n <= quick; n++) touch<<<1, 1, 0, fast>>>(page(n), nullptr, n == quick ? flag : nullptr);
  });
  example.claim(0, 0, READ, flag, 1);
  for (; launch <= quick; launch++) example.claim(0, launch, UPDATE, page(launch), 1);
  example.claim(0, quick, WRITE, flag, 1);

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaSetDevice(0));
  CHECK(cudaStreamBeginCapture(fast, cudaStreamCaptureModeGlobal));
  for (int n = 1; n <= 2; n++) touch<<<1, 1, 0, fast>>>(page(quick + n), nullptr, nullptr);
  CHECK(cudaStreamEndCapture(fast, &graph));
  size_t nodes = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  EXPECT(nodes == 2);
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  for (int run = 0; run < 2; run++, launch++) {
    CHECK(cudaGraphLaunch(executable, slow));
    example.claim(0, launch, UPDATE, page(quick + 1), 2 * WORDS_PER_PAGE);
  }
  CHECK(cudaStreamSynchronize(slow));
  EXPECT(*page(quick + 2) == 2);
  print_result(pages, (quick + 3) * WORDS_PER_PAGE);

  CHECK(cudaDeviceReset());
  pages = managed_pages(2);
  touch<<<1, 1>>>(page(1), nullptr, nullptr);
  example.claim(0, launch, UPDATE, page(1), 1);
  CHECK(cudaDeviceSynchronize());
  EXPECT(*page(1) == 1);
}
