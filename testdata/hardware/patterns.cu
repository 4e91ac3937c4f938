// Patterns of demand paging that test the model's rules. None needs more memory than a GPU has.
// usage: patterns [NAME]. Without one, it lists them. Build with --uvmprof-host.
#include <map>
#include <string>

#include "../programs/support.h"

constexpr size_t KIB = 1024, MIB = 1024 * KIB, BIG_PAGE = 64 * KIB;
constexpr int THREADS = 256;
enum class Hints { none, prefetch, read_mostly, preferred, accessed_by };
volatile float result;

__device__ size_t rank() { return size_t(blockIdx.x) * THREADS + threadIdx.x; }

// Out of order, so that the prefetcher's tree fills unevenly.
__host__ __device__ size_t scrambled(int step) { return step * 11 % 32 * BIG_PAGE; }

__global__ void hop(volatile char *bytes, int steps) {
  for (int step = 0; step < steps; step++) bytes[scrambled(step)] += 1;
}

__global__ void sum(const float *left, const float *right, float *total) {
  total[rank()] = left[rank()] + right[rank()];
}

__global__ void zero(float *values) { values[rank()] = 0; }

__global__ void sample(const float *values, size_t step, float *samples) { samples[rank()] = values[rank() * step]; }

__global__ void count(int *counter, int rounds) {
  while (rounds--) atomicAdd_system(counter, 1);
}

float *floats(size_t bytes, bool is_filled = true) {
  float *values;
  CHECK(cudaMallocManaged(&values, bytes));
  for (size_t i = 0; is_filled && i < bytes / 4; i++) values[i] = 1;
  return values;
}

void read_back(const float *values, size_t bytes) {
  wait_for_gpus();
  for (size_t i = 0; i < bytes / 4; i += WORDS_PER_PAGE) result = values[i];
}

void one_thread(size_t bytes) {
  char *data = (char *)floats(bytes);
  hop<<<1, 1>>>(data, 9);
  wait_for_gpus();
  for (int step = 9; step--;) result = data[scrambled(step)];
}

void adding(size_t bytes, Hints hints) {
  float *left = floats(bytes), *right = floats(bytes), *total = floats(bytes, false);
  for (float *input : {left, right}) {
    if (hints == Hints::read_mostly) CHECK(cudaMemAdvise(input, bytes, cudaMemAdviseSetReadMostly, 0));
    if (hints == Hints::preferred) CHECK(cudaMemAdvise(input, bytes, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId));
    if (hints >= Hints::preferred) CHECK(cudaMemAdvise(input, bytes, cudaMemAdviseSetAccessedBy, 0));
    else if (hints != Hints::none) CHECK(cudaMemPrefetchAsync(input, bytes, 0));
  }
  sum<<<bytes / 4 / THREADS, THREADS>>>(left, right, total);
  for (float *values : {total, left, right}) read_back(values, bytes);
}

void in_place(bool is_filled_on_gpu) {
  size_t bytes = 4 * MIB, blocks = bytes / 4 / THREADS;
  float *left = floats(bytes, !is_filled_on_gpu), *total = floats(bytes, !is_filled_on_gpu);
  if (is_filled_on_gpu)
    for (float *values : {left, total}) zero<<<blocks, THREADS>>>(values);
  sum<<<blocks, THREADS>>>(left, total, total);
  read_back(total, bytes);
}

void strided(size_t step) {
  size_t bytes = 256 * MIB;
  float *values = floats(bytes), *samples;
  CHECK(cudaMalloc(&samples, bytes / step * 4));
  sample<<<bytes / step / THREADS, THREADS>>>(values, step / 4, samples);
  wait_for_gpus();
}

// Two GPUs, or one twice.
void handing_over() {
  size_t bytes = 8 * MIB;
  float *values = floats(bytes, false);
  for (int turn = 0; turn < 4; turn++) {
    CHECK(cudaSetDevice(turn % 2 % count_gpus()));
    zero<<<bytes / 4 / THREADS, THREADS>>>(values);
    wait_for_gpus();
  }
}

void contending() {
  int *counter = managed_pages(1);
  for (int gpu = 0; gpu < count_gpus(); gpu++) {
    CHECK(cudaSetDevice(gpu));
    count<<<1, 1>>>(counter, 20000);
  }
  wait_for_gpus();
  result = *counter;
}

int main(int argc, char **argv) {
  std::map<std::string, void (*)()> all = {
      {"one-thread", [] { one_thread(2 * MIB); }},
      {"padded", [] { one_thread(2 * MIB + 3 * BIG_PAGE); }},
      {"small", [] { adding(256 * KIB, Hints::none); }},
      {"prefetched", [] { adding(256 * KIB, Hints::prefetch); }},
      {"read-mostly", [] { adding(256 * KIB, Hints::read_mostly); }},
      {"preferred", [] { adding(8 * MIB, Hints::preferred); }},
      {"accessed-by", [] { adding(8 * MIB, Hints::accessed_by); }},
      {"in-place", [] { in_place(false); }},
      {"filled-on-gpu", [] { in_place(true); }},
      {"strided", [] { strided(256 * KIB); }},
      {"sparse", [] { strided(MIB); }},
      {"handing-over", handing_over},
      {"contending", contending},
  };
  if (argc == 1)
    for (auto &pattern : all) puts(pattern.first.c_str());
  else
    all.at(argv[1])();
}
