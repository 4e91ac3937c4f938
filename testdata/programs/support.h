// Error checks and allocation for the test programs.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

#define CHECK(call) ::check((call), #call, __FILE__, __LINE__)
#define EXPECT(condition) ::expect((condition), #condition, __FILE__, __LINE__)

constexpr size_t PAGE_BYTES = 4096;
constexpr int WORDS_PER_PAGE = PAGE_BYTES / 4;

inline void expect(bool holds, const char *what, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  exit(1);
}

inline void check(cudaError_t status, const char *call, const char *file, int line) {
  if (status != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorName(status));
  expect(status == cudaSuccess, call, file, line);
}

inline int count_gpus() {
  int gpus = 0;
  CHECK(cudaGetDeviceCount(&gpus));
  return gpus;
}

inline void wait_for_gpus() {
  CHECK(cudaGetLastError());
  for (int gpu = 0; gpu < count_gpus(); gpu++) {
    CHECK(cudaSetDevice(gpu));
    CHECK(cudaDeviceSynchronize());
  }
}

// Managed words, each set to `value`.
inline int *managed_pages(size_t pages, int value = 0) {
  int *words;
  CHECK(cudaMallocManaged(&words, pages * PAGE_BYTES));
  for (size_t i = 0; i < pages * WORDS_PER_PAGE; i++) words[i] = value;
  return words;
}

// Builds with and without probes must print the same.
template <class T> void print_result(const T *values, size_t count) {
  unsigned long long hash = 0;
  for (size_t i = 0; i < count * sizeof(T); i++) hash = hash * 131 + ((const unsigned char *)values)[i];
  printf("result %016llx\n", hash);
}
