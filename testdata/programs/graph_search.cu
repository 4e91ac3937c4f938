// Breadth-first search over a sparse graph whose vertices are split among the GPUs. The pages
// that a level touches depend on the data. GPUs take turns, as PCIe has no atomics between them.
#include "example.h"
#include <vector>

constexpr int DEGREE = 3, LEVELS = 7, UNSEEN = 1 << 30, BLOCK = 256;

__global__ void expand(int *depth, const int *edges, int first_vertex, int level) {
  size_t vertex = first_vertex + blockIdx.x * BLOCK + threadIdx.x;
  if (depth[vertex] != level) return;
  for (int e = 0; e < DEGREE; e++) atomicMin(&depth[edges[vertex * DEGREE + e]], level + 1);
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  const int part = 16 * WORDS_PER_PAGE * example.scale, vertices = part * example.gpus;
  int *depth = managed_pages(vertices / WORDS_PER_PAGE, UNSEEN);
  int *edges = managed_pages(vertices / WORDS_PER_PAGE * DEGREE);
  unsigned random = 1;
  for (size_t e = 0; e < size_t(vertices) * DEGREE; e++) edges[e] = ((random = random * 1664525 + 1013904223) >> 7) % vertices;
  depth[0] = 0;
  std::vector<int> expected(depth, depth + vertices);

  example.timed([&] {
    for (int level = 0; level < LEVELS; level++)
      for (int gpu = 0; gpu < example.gpus; gpu++) {
        CHECK(cudaSetDevice(gpu));
        expand<<<part / BLOCK, BLOCK>>>(depth, edges, gpu * part, level);
        CHECK(cudaDeviceSynchronize());
      }
  });

  for (int level = 0; level < LEVELS; level++)
    for (int gpu = 0; gpu < example.gpus; gpu++) {
      example.claim(gpu, level, READ, depth + gpu * part, part);
      for (size_t vertex = gpu * part; vertex < size_t(gpu + 1) * part; vertex++) {
        if (expected[vertex] != level) continue;
        example.claim(gpu, level, READ, edges + vertex * DEGREE, DEGREE);
        for (int e = 0; e < DEGREE; e++) {
          int next = edges[vertex * DEGREE + e];
          example.claim(gpu, level, UPDATE, depth + next, 1);
          if (expected[next] == UNSEEN) expected[next] = level + 1;
        }
      }
    }
  EXPECT(!memcmp(depth, expected.data(), vertices * sizeof(int)));
  print_result(depth, vertices);
}
