// What a program needs to be part of the hardware check, where no access log exists: it works out
// on the host what each launch must touch, and times its kernels.
//
// Usage: PROGRAM [SCALE [--check]]. The work grows with SCALE; --check prints claims and time.
#pragma once
#include "support.h"
#include <chrono>
#include <cstring>

enum Access { READ = 1, WRITE = 2, UPDATE = READ | WRITE };

struct Example {
  int scale, gpus;
  bool checked;

  Example(int argc, char **argv)
      : scale(argc > 1 ? atoi(argv[1]) : 1), gpus(count_gpus()),
        checked(argc > 2 && !strcmp(argv[2], "--check")) {
    EXPECT(scale > 0);
    wait_for_gpus();  // Makes the contexts now, outside the timing.
  }

  // `launch` counts this GPU's launches from 0.
  template <class T> void claim(int gpu, int launch, Access access, const T *first, size_t count) const {
    if (checked && count) printf("claim %d %d %d %zu %zu\n", gpu, launch, access, (size_t)first, count * sizeof(T));
  }

  template <class Launches> void timed(Launches launches) const {
    auto began = std::chrono::steady_clock::now();
    launches();
    wait_for_gpus();
    std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    if (checked) printf("seconds %.9f\n", took.count());
  }
};
