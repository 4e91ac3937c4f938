// Prints `name:reads:writes` for each allocation that it makes, in order.
#include "../programs/support.h"
#include "cases.h"
#include <cstring>
#include <unistd.h>

alignas(PAGE) static char initial[PAGES * PAGE], registered[2 * PAGE];

#if !defined(__clang__) || defined(__NVCC__)
#define HAS_MANAGED_VARIABLES
__managed__ char variable;
#endif

__global__ void mark(char *byte) { *byte = 7; }

// The test knows this allocation's epochs, and their order.
static void alternate(bool pause) {
  char *p;
  CHECK(cudaMallocManaged(&p, PAGES * PAGE));
  puts("alternate:3:01245");
  p[0] = 1;
  mark<<<1, 1>>>(p + 3 * PAGE);
  p[PAGE] = 1;
  CHECK(cudaDeviceSynchronize());
  EXPECT(p[3 * PAGE] == 7);
  CHECK(cudaMemset(p + 7 * PAGE, 0, 1));
  p[2 * PAGE] = 1;
  CHECK(cudaStreamSynchronize(0));
  p[4 * PAGE] = 1;
  // A killed program's trace must get the page too.
  if (pause) for (fflush(stdout);;) sleep(1);
  CHECK(cudaStreamSynchronize(0));
  p[5 * PAGE] = 1;
}

int main(int count, char **) {
  memset(initial, 'x', sizeof initial);
  initial[2 * PAGE] = 0;
  char *p;
  for (int i = 0; i < case_count; i++) {
    CHECK(cudaMallocManaged(&p, sizeof initial));
    CHECK(cudaMemcpy(p, initial, sizeof initial, cudaMemcpyDefault));
    printf("%s:%s:%s\n", cases[i].name, cases[i].reads, cases[i].writes);
    expect(cases[i].run(p), cases[i].name, __FILE__, __LINE__);
    CHECK(cudaFree(p));
  }

  CHECK(cudaMallocHost(&p, 2 * PAGE));
  puts("pinned::1");
  *(volatile char *)(p + PAGE) = 1;
  CHECK(cudaFreeHost(p));

  // One address in two allocations, and in none before, between and after them.
  volatile char *reused = registered;
  for (int page = 0; page < 2; page++) {
    reused[0] = reused[PAGE];
    CHECK(cudaHostRegister(registered, sizeof registered, 0));
    printf("registered::%d\n", page);
    reused[page * PAGE] = 1;
    CHECK(cudaHostUnregister(registered));
    reused[PAGE] = reused[0];
  }

#ifdef HAS_MANAGED_VARIABLES
  puts("variable::0");
  variable = 1;
#endif
  alternate(count > 1);
}
