// A host thread for each GPU adds to its own slice of one array.
// nvcc: -default-stream per-thread
#include "example.h"
#include <thread>
#include <vector>

constexpr int BLOCK = 256, ROUNDS = 20;

__global__ void step(int *slice, int by) {
  size_t i = size_t(blockIdx.x) * BLOCK + threadIdx.x;
  slice[i] += by;
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const size_t pages = 4 * example.scale * example.scale, words = pages * WORDS_PER_PAGE;
  int *values = managed_pages(pages * example.gpus);

  example.timed([&] {
    std::vector<std::thread> workers;
    for (int gpu = 0; gpu < example.gpus; gpu++)
      workers.emplace_back([=] {
        CHECK(cudaSetDevice(gpu));
        for (int round = 0; round < ROUNDS; round++)
          step<<<words / BLOCK, BLOCK>>>(values + gpu * words, gpu + 1);
        CHECK(cudaStreamSynchronize(0));
      });
    for (auto &worker : workers) worker.join();
  });

  for (int gpu = 0; gpu < example.gpus; gpu++) {
    for (int round = 0; round < ROUNDS; round++) example.claim(gpu, round, UPDATE, values + gpu * words, words);
    EXPECT(values[gpu * words] == ROUNDS * (gpu + 1));
  }
  print_result(values, words * example.gpus);
}
