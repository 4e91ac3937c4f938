// The GPUs and the host pass a token round a ring, each spinning until its turn. The host joins
// only after all launches, so a profiler that waited for any kernel would hang here.
#include "example.h"

__global__ void pass_token(volatile int *token, int *visits, int seat, int seats, int laps) {
  for (int lap = 0; lap < laps; lap++) {
    while (*token != lap * seats + seat) {}
    *visits += 1;
    __threadfence_system();
    *token = lap * seats + seat + 1;
  }
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const int seats = example.gpus + 1, laps = 5 * example.scale;
  int *token, *visits[64];
  CHECK(cudaHostAlloc(&token, sizeof(int), cudaHostAllocPortable));
  *token = 0;
  for (int gpu = 0; gpu < example.gpus; gpu++) {
    CHECK(cudaSetDevice(gpu));
    CHECK(cudaMalloc(&visits[gpu], sizeof(int)));
    CHECK(cudaMemset(visits[gpu], 0, sizeof(int)));
  }

  example.timed([&] {
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      CHECK(cudaSetDevice(gpu));
      pass_token<<<1, 1>>>(token, visits[gpu], gpu + 1, seats, laps);
      CHECK(cudaGetLastError());
    }
    for (int lap = 0; lap < laps; lap++) {
      while (*(volatile int *)token != lap * seats) {}
      *(volatile int *)token = lap * seats + 1;
    }
  });

  for (int gpu = 0; gpu < example.gpus; gpu++) {
    example.claim(gpu, 0, UPDATE, token, 1);
    example.claim(gpu, 0, UPDATE, visits[gpu], 1);
    int count = 0;
    CHECK(cudaMemcpy(&count, visits[gpu], sizeof(int), cudaMemcpyDeviceToHost));
    EXPECT(count == laps);
  }
  print_result(token, 1);
}
