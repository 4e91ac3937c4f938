// Heat spreads through a plate whose rows are dealt out to the GPUs in bands. Each GPU reads one
// row of each neighbouring band, so only neighbours share pages. All of them read `weights`.
#include "example.h"
#include <algorithm>

constexpr int COLUMNS = 2 * WORDS_PER_PAGE, BLOCK = 256;

__global__ void diffuse(float *after, const float *before, const float *weights, int top_row) {
  int column = blockIdx.x * BLOCK + threadIdx.x;
  size_t cell = size_t(top_row + blockIdx.y) * COLUMNS + column;
  float left = column > 0 ? before[cell - 1] : 0;
  float right = column < COLUMNS - 1 ? before[cell + 1] : 0;
  float around = left + right + before[cell - COLUMNS] + before[cell + COLUMNS];
  after[cell] = weights[0] * before[cell] + weights[1] * around;
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const int band = 12 * example.scale, steps = 2 + 2 * std::min(example.scale, 50);
  const size_t cells = size_t(example.gpus * band + 2) * COLUMNS;
  float *plate, *scratch, *weights;
  CHECK(cudaMallocManaged(&plate, cells * sizeof(float)));
  CHECK(cudaMallocManaged(&scratch, cells * sizeof(float)));
  CHECK(cudaMallocManaged(&weights, 2 * sizeof(float)));
  for (size_t cell = 0; cell < cells; cell++) plate[cell] = scratch[cell] = cell < COLUMNS ? 64 : 0;
  weights[0] = 0.5f, weights[1] = 0.125f;

  float *grids[] = {plate, scratch};
  example.timed([&] {
    for (int step = 0; step < steps; step++) {
      for (int gpu = 0; gpu < example.gpus; gpu++) {
        CHECK(cudaSetDevice(gpu));
        diffuse<<<dim3(COLUMNS / BLOCK, band), BLOCK>>>(grids[~step & 1], grids[step & 1], weights, 1 + gpu * band);
      }
      wait_for_gpus();
    }
  });

  for (int step = 0; step < steps; step++)
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      size_t above = size_t(gpu) * band * COLUMNS;
      example.claim(gpu, step, READ, weights, 2);
      example.claim(gpu, step, READ, grids[step & 1] + above, size_t(band + 2) * COLUMNS);
      example.claim(gpu, step, WRITE, grids[~step & 1] + above + COLUMNS, size_t(band) * COLUMNS);
    }
  const float *middle = plate + COLUMNS / 2;
  EXPECT(middle[COLUMNS] > middle[2 * COLUMNS] && middle[4 * COLUMNS] > 0);
  print_result(plate, cells);
}
