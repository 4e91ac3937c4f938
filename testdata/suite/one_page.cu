// Short launches that all touch one page, and that must be probed. Its argument is their number of blocks.
#include "../programs/support.h"

__global__ void touch(int *words) { words[1 + words[0] + threadIdx.x] = 1; }

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  int *words, *untouched;
  CHECK(cudaMallocManaged(&untouched, size_t(16) << 30));
  words = managed_pages(1);
  for (int launch = 0; launch < 10; launch++) {
    touch<<<atoi(argv[1]), 256>>>(words);
    wait_for_gpus();
  }
}
