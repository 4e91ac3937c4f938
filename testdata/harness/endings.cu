// Writes page 0 in one launch, then ends in the way that its argument names.
#include "../programs/support.h"
#include <csignal>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

__global__ void store(int *word) { *word = 1; }
__global__ void spin(volatile int *flag) { while (!*flag) {} }

int main(int, char **argv) {
  const std::string how = argv[1];
  int *pages = managed_pages(2), *second = pages + WORDS_PER_PAGE;
  store<<<1, 1>>>(pages);
  if (how == "unsynchronised") return 0;
  CHECK(cudaDeviceSynchronize());

  if (how == "status") {
    puts("to stdout");
    return 7;
  } else if (how == "killed") {
    sleep(2);
    raise(SIGKILL);
  } else if (how == "waits") {
    puts("waiting"), fflush(stdout);
    sleep(100);
  } else if (how == "fault") {
    store<<<1, 1>>>((int *)0xdead0000dead0000);
    EXPECT(cudaDeviceSynchronize() != cudaSuccess);
  } else if (how == "spinning") {
    spin<<<1, 1>>>(second);
  } else if (how == "refused") {
    store<<<1, 4096>>>(second);
    EXPECT(cudaGetLastError() != cudaSuccess);
    store<<<1, 1>>>(second);
    CHECK(cudaDeviceSynchronize());
  } else if (how == "forks") {
    if (fork() == 0) exit(0);
    wait(nullptr);
    store<<<1, 1>>>(second);
    EXPECT(system((std::string(argv[0]) + " unsynchronised").c_str()) == 0);
  } else if (how == "vast") {
    const size_t bytes = size_t(20) << 30;
    CHECK(cudaMallocManaged(&pages, bytes));
    store<<<1, 1>>>(pages + bytes / sizeof(int) - 1);
    CHECK(cudaDeviceSynchronize());
  }
}
