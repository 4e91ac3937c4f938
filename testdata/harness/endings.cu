// Writes page 0 in one launch, then ends in the way that its argument names.
#include "../programs/support.h"
#include <csignal>
#include <string>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

__global__ void store(int *word) { *word = 1; }
__global__ void spin(volatile int *flag) { while (!*flag) {} }
__global__ void give_up() { __trap(); }

int main(int, char **argv) {
  const std::string how = argv[1];
  int *pages = managed_pages(2), *second = pages + WORDS_PER_PAGE;
  store<<<1, 1>>>(pages);
  if (how == "unsynchronised") return 0;
  CHECK(cudaDeviceSynchronize());

  if (how == "status") {
    puts("to stdout");
    return 7;
  } else if (how == "signalled") {
    sleep(1);
    const rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    const int number = atoi(argv[2]);
    signal(number, SIG_DFL);
    if (number == SIGABRT) abort();
    raise(number);
  } else if (how == "_exit") {
    sleep(1);
    _exit(0);
  } else if (how == "execs") {
    sleep(1);
    execl(argv[0], argv[0], "refused", nullptr);
  } else if (how == "waits") {
    printf("%d\n", getpid()), fflush(stdout);
    sleep(100);
  } else if (how == "handler") {
    signal(SIGALRM, [](int) { exit(3); });
    store<<<1, 1>>>(second);
    spin<<<1, 1>>>(second + 1);
    alarm(1);
    cudaDeviceSynchronize();
  } else if (how == "thread") {
    std::thread([] { usleep(20000), exit(3); }).detach();
    for (;;) store<<<1, 1>>>(second), cudaDeviceSynchronize();
  } else if (how == "trap") {
    give_up<<<1, 1>>>();
    EXPECT(cudaDeviceSynchronize() != cudaSuccess);
  } else if (how == "disk") {
    sleep(1);
    const rlimit small = {8000, 8000};
    setrlimit(RLIMIT_FSIZE, &small);
    for (int launch = 0; launch < 300; launch++) store<<<1, 1>>>(second);
    CHECK(cudaDeviceSynchronize());
    puts("finished");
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
    const size_t bytes = size_t(40) << 30;
    CHECK(cudaMallocManaged(&pages, bytes));
    store<<<1, 1>>>(pages + bytes / sizeof(int) - 1);
    CHECK(cudaDeviceSynchronize());
  }
}
