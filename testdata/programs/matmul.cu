// C = A × B through shared-memory tiles, with the rows of A and C split among the GPUs.
// B is read by all of them; nothing that is written is shared.
#include "example.h"
#include <algorithm>

constexpr int TILE = 16;

__global__ void multiply(float *c, const float *a, const float *b, int n) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  size_t row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int k = 0; k < n; k += TILE) {
    a_tile[y][x] = a[row * n + k + x];
    b_tile[y][x] = b[size_t(k + y) * n + column];
    __syncthreads();
    for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const int n = 64 * std::min(example.scale, 64), rows = n / 2;
  const size_t part = size_t(rows) * n, all = part * example.gpus;
  float *a, *b, *c;
  CHECK(cudaMallocManaged(&a, all * sizeof(float)));
  CHECK(cudaMallocManaged(&b, size_t(n) * n * sizeof(float)));
  CHECK(cudaMallocManaged(&c, all * sizeof(float)));
  for (size_t i = 0; i < all; i++) a[i] = i % 7;
  for (int i = 0; i < n * n; i++) b[i] = i % 5;
  // Without copies of B, the GPUs would spend their time taking it from one another.
#if CUDART_VERSION >= 13000
  CHECK(cudaMemAdvise(b, size_t(n) * n * sizeof(float), cudaMemAdviseSetReadMostly, {cudaMemLocationTypeDevice, 0}));
#else
  CHECK(cudaMemAdvise(b, size_t(n) * n * sizeof(float), cudaMemAdviseSetReadMostly, 0));
#endif

  const int repeats = std::min(example.scale, 10);
  example.timed([&] {
    for (int repeat = 0; repeat < repeats; repeat++)
      for (int gpu = 0; gpu < example.gpus; gpu++) {
        CHECK(cudaSetDevice(gpu));
        multiply<<<dim3(n / TILE, rows / TILE), dim3(TILE, TILE)>>>(c + gpu * part, a + gpu * part, b, n);
      }
  });

  for (int repeat = 0; repeat < repeats; repeat++)
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      example.claim(gpu, repeat, READ, a + gpu * part, part);
      example.claim(gpu, repeat, READ, b, size_t(n) * n);
      example.claim(gpu, repeat, WRITE, c + gpu * part, part);
    }
  float last = 0;
  for (int k = 0; k < n; k++) last += a[all - n + k] * b[size_t(k) * n + n - 1];
  EXPECT(c[all - 1] == last);
  print_result(c, all);
}
