// Loops on four GPUs, each with one reason for its migrations. The first argument picks one.
#include <cstring>

#include "../programs/support.h"

constexpr int GPUS = 4, STEPS = 8, PAGES = 2048, PART = PAGES / GPUS;

// A block for each page that it visits, and in it one word.
__device__ size_t word(int first, int stride) { return (first + size_t(blockIdx.x) * stride) * WORDS_PER_PAGE; }

__global__ void fill(int *data, int first, int stride) { data[word(first, stride)] = 1; }
__global__ void update(int *data, int first, int stride, int offset) { data[word(first, stride) + offset]++; }
__global__ void copy(int *to, const int *from, int first, int from_first, int stride) {
  to[word(first, stride)] = from[word(from_first, stride)];
}
__global__ void count(int *bins) { atomicAdd(&bins[word(0, 1)], 1); }

template <class Launch> void on_each_gpu(Launch launch) {
  for (int gpu = 0; gpu < GPUS; gpu++) {
    CHECK(cudaSetDevice(gpu));
    launch(gpu);
  }
  wait_for_gpus();
}

void fill_on_cpu(int *data) {
  for (size_t page = 0; page < PAGES; page++) data[page * WORDS_PER_PAGE] = 1;
}

int main(int, char **arguments) {
  auto is = [&](const char *name) { return !strcmp(arguments[1], name); };
  int *data, *other, *flag, *limit;
  CHECK(cudaMallocManaged(&data, (PAGES + 1) * PAGE_BYTES));
  CHECK(cudaMallocManaged(&other, (PAGES + 1) * PAGE_BYTES));
  CHECK(cudaMallocManaged(&flag, sizeof(int)));
  CHECK(cudaMallocManaged(&limit, sizeof(int)));

  if (is("initialised-by-cpu") || is("read-by-all") || is("moved-unused")) fill_on_cpu(data);
  if (is("initialised-by-gpu") || is("false-sharing")) fill<<<PAGES, 1>>>(data, 0, 1);
  wait_for_gpus();

  for (int step = 0; step < STEPS; step++) {
    if (is("cpu-in-every-step")) fill_on_cpu(data);
    on_each_gpu([&](int gpu) {
      if (is("interleaved")) copy<<<PART, 1>>>(data, other, gpu, gpu + 1, GPUS);
      else if (is("false-sharing")) update<<<PAGES, 1>>>(data, 0, 1, gpu * 256);
      else if (is("contended-atomics")) count<<<PAGES, 1>>>(data);
      else if (is("read-by-all")) copy<<<PART, 1>>>(other, data, gpu * PART, 0, 1);
      else if (is("packed-neighbours") && gpu == 0) fill<<<1, 1>>>(flag, 0, 0);
      else if (is("packed-neighbours")) copy<<<1, 1>>>(other, limit, gpu * PART, 0, 0);
      else if (is("moved-unused")) update<<<PART / 16, 1>>>(data, gpu * PART, 16, 0);
      else if (is("handed-over") && gpu == 0) fill<<<PART, 1>>>(data, 0, 1);
      else if (is("handed-over") && gpu == 1) copy<<<PART, 1>>>(other, data, 0, 0, 1);
      else if (is("oversubscription") && gpu == 0) copy<<<PAGES, 1>>>(other, data, 0, 0, 1);
      else if (!is("handed-over") && !is("oversubscription")) update<<<PART, 1>>>(data, gpu * PART, 1, 0);
    });
    if (is("interleaved")) on_each_gpu([&](int gpu) { copy<<<PART, 1>>>(other, data, gpu, gpu + 1, GPUS); });
  }
}
