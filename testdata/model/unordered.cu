// A halo exchange whose launches of one step come in no fixed order.
// usage: unordered threads|streams
#include <string>
#include <thread>
#include <vector>

#include "../programs/support.h"

constexpr int PARTS = 8, PAGES = 40, STEPS = 6;

// One thread for each page, which also reads the pages beside it.
__global__ void smooth(const int *from, int *to, int first) {
  auto at = [](int page) { return (page + PARTS * PAGES) % (PARTS * PAGES) * WORDS_PER_PAGE; };
  int page = first + threadIdx.x;
  to[at(page)] = from[at(page - 1)] + from[at(page + 1)];
}

int main(int, char **argv) {
  bool has_threads = argv[1] == std::string("threads");
  int gpus = count_gpus(), *grids[] = {managed_pages(PARTS * PAGES), managed_pages(PARTS * PAGES)};
  cudaStream_t streams[PARTS];
  for (int part = 0; part < PARTS; part++) {
    CHECK(cudaSetDevice(part * gpus / PARTS));
    CHECK(cudaStreamCreate(&streams[part]));
  }
  for (int step = 0; step < STEPS; step++) {
    auto launch = [&](int gpu) {
      CHECK(cudaSetDevice(gpu));
      int parts = PARTS / gpus, together = has_threads ? parts : 1;
      for (int part = gpu * parts; part < (gpu + 1) * parts; part += together)
        smooth<<<1, together * PAGES, 0, streams[part]>>>(grids[step % 2], grids[1 - step % 2], part * PAGES);
    };
    std::vector<std::thread> threads;
    for (int gpu = 0; gpu < gpus; gpu++) has_threads ? (void)threads.emplace_back(launch, gpu) : launch(gpu);
    for (auto &thread : threads) thread.join();
    wait_for_gpus();
  }
}
