// Checks for the programs in this folder. A failed one names its line and ends the program.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

inline void check(bool holds, const char *what, const char *detail, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, detail);
  exit(1);
}

inline void check_status(cudaError_t found, cudaError_t wanted, const char *call, const char *file,
                         int line) {
  check(found == wanted, call, cudaGetErrorName(found), file, line);
  if (wanted != cudaSuccess) cudaGetLastError();
}

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, "false", __FILE__, __LINE__)
#define FAILS(error, ...) check_status((__VA_ARGS__), error, #__VA_ARGS__, __FILE__, __LINE__)
#define OK(...) FAILS(cudaSuccess, __VA_ARGS__)

template <class T> T *zeroed_managed(size_t count) {
  T *memory;
  OK(cudaMallocManaged(&memory, count * sizeof(T)));
  for (size_t i = 0; i < count; i++) memory[i] = T();
  return memory;
}
