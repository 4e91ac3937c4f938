// A kernel for time slices: it writes four pages, 20 ms apart.
#pragma once
#include "../programs/support.h"

__device__ inline unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

static __global__ void write_slowly(volatile int *words) {
  for (int page = 0; page < 4; page++) {
    words[page * WORDS_PER_PAGE] = 1;
    for (auto until = nanoseconds() + 20000000; nanoseconds() < until;) __nanosleep(100000);
  }
}
