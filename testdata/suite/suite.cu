// The workloads on which the recorder's cost is measured, on one GPU.
//
// Usage: suite WORKLOAD SCALE REPEATS [RUNS]. The work grows with SCALE. It runs once to warm up, then
// REPEATS times against the clock, and prints its result and the seconds of the fastest of RUNS.
//
// With RUNS its arrays are in device memory, so that no fault is timed. Without, they are managed,
// which is how the benchmark tells the program's writes from the recorder's.
#include "../programs/support.h"
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <cub/device/device_radix_sort.cuh>
#include <vector>

constexpr int BLOCK = 256, WARP = 32, TILE = 16;

__global__ void triad(float *a, const float *b, const float *c, float scalar, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) a[i] = b[i] + scalar * c[i];
}

__global__ void stencil(float *after, const float *before, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
  int cell = y * side + x;
  after[cell] = 0.2f * (before[cell] + before[cell - 1] + before[cell + 1] + before[cell - side] + before[cell + side]);
}

// A step of a solver, whose top and bottom rows wrap around. Now and then it also sums its change.
__global__ void jacobi(float *after, const float *before, float *change, int side, bool sums) {
  int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (x >= side - 1 || y >= side - 1) return;
  int cell = y * side + x;
  float mean = (before[cell - 1] + before[cell + 1] + before[cell - side] + before[cell + side]) / 4;
  after[cell] = mean;
  if (y == 1) after[(side - 1) * side + x] = mean;
  if (y == side - 2) after[x] = mean;
  if (sums) atomicAdd(change, fabsf(mean - before[cell]));
}

__global__ void matmul(float *c, const float *a, const float *b, int side) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int corner = 0; corner < side; corner += TILE) {
    left[y][x] = a[row * side + corner + x];
    right[y][x] = b[(corner + y) * side + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * side + column] = sum;
}

// A warp for each row of a matrix in CSR form.
__global__ void spmv(float *y, const int *starts, const int *columns, const float *values, const float *x, int rows) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / WARP, lane = threadIdx.x % WARP;
  if (row >= rows) return;
  float sum = 0;
  for (int at = starts[row] + lane; at < starts[row + 1]; at += WARP) sum += values[at] * x[columns[at]];
  for (int step = WARP / 2; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) y[row] = sum;
}

// One level of a breadth-first search, with a thread for each node.
__global__ void traversal(int *levels, const int *starts, const int *edges, int level, int nodes) {
  int node = blockIdx.x * blockDim.x + threadIdx.x;
  if (node >= nodes || levels[node] != level) return;
  for (int at = starts[node], end = starts[node + 1]; at < end; at++)
    if (levels[edges[at]] < 0) levels[edges[at]] = level + 1;
}

__global__ void gather(float *out, const float *table, const int *indices, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = table[indices[i]];
}

static unsigned scramble(unsigned value) {
  value = (value ^ value >> 16) * 0x45d9f3b;
  value = (value ^ value >> 16) * 0x45d9f3b;
  return value ^ value >> 16;
}

static float small(int index) { return index % 7; }
static int zero(int) { return 0; }
static int blocks(int threads) { return (threads + BLOCK - 1) / BLOCK; }

static bool is_managed;

template <class T, class Value> T *array(int count, Value value) {
  T *values;
  std::vector<T> first(count);
  for (int index = 0; index < count; index++) first[index] = value(index);
  CHECK(is_managed ? cudaMallocManaged(&values, count * sizeof(T)) : cudaMalloc(&values, count * sizeof(T)));
  CHECK(cudaMemcpy(values, first.data(), count * sizeof(T), cudaMemcpyHostToDevice));
  return values;
}

struct Workloads {
  int n, repeats, runs;

  template <class T, class Launches> void time(const T *result, int count, Launches launches) const {
    launches();
    wait_for_gpu();
    double fastest = INFINITY;
    for (int run = 0; run < runs; run++) {
      auto began = std::chrono::steady_clock::now();
      for (int repeat = 0; repeat < repeats; repeat++) launches();
      wait_for_gpu();
      fastest = std::min(fastest, std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    }
    printf("seconds %.9f\n", fastest);
    std::vector<T> copy(count);
    CHECK(cudaMemcpy(copy.data(), result, count * sizeof(T), cudaMemcpyDeviceToHost));
    print_result(copy.data(), count);
  }

  static void wait_for_gpu() {
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
  }

  void run_triad() const {
    float *a = array<float>(n, zero), *b = array<float>(n, small), *c = array<float>(n, small);
    time(a, n, [&] { triad<<<blocks(n), BLOCK>>>(a, b, c, 3, n); });
  }

  void run_stencil() const {
    int side = int(std::sqrt(n)) / WARP * WARP, cells = side * side;
    float *after = array<float>(cells, zero), *before = array<float>(cells, small);
    dim3 block(WARP, BLOCK / WARP), grid(side / block.x, side / block.y);
    time(after, cells, [&] { stencil<<<grid, block>>>(after, before, side); });
  }

  void run_jacobi() const {
    int side = int(std::sqrt(n)) / WARP * WARP, cells = side * side, step = 0;
    float *after = array<float>(cells, zero), *before = array<float>(cells, small), *change = array<float>(1, zero);
    dim3 block(WARP, WARP), grid(side / WARP, side / WARP);
    time(after, cells, [&] {
      jacobi<<<grid, block>>>(after, before, change, side, step++ % 25 == 0);
      std::swap(after, before);
    });
  }

  void run_matmul() const {
    int tiles = int(std::sqrt(n / 16)) / TILE, side = tiles * TILE, cells = side * side;
    float *c = array<float>(cells, zero), *a = array<float>(cells, small), *b = array<float>(cells, small);
    time(c, cells, [&] { matmul<<<dim3(tiles, tiles), dim3(TILE, TILE)>>>(c, a, b, side); });
  }

  // Each row has 64 entries, at random within a band.
  void run_spmv() const {
    const int width = 64, band = 4096, rows = n / width;
    int *starts = array<int>(rows + 1, [&](int row) { return row * width; });
    int *columns = array<int>(n, [&](int at) { return (at / width + scramble(at) % band) % rows; });
    float *y = array<float>(rows, zero), *values = array<float>(n, small), *x = array<float>(rows, small);
    time(y, rows, [&] { spmv<<<blocks(rows * WARP), BLOCK>>>(y, starts, columns, values, x, rows); });
  }

  // Each node has 8 edges, to any nodes at random.
  void run_traversal() const {
    const int degree = 8, depth = 12, nodes = n / degree;
    int *starts = array<int>(nodes + 1, [&](int node) { return node * degree; });
    int *edges = array<int>(n, [&](int at) { return scramble(at) % nodes; }), *levels = array<int>(nodes, zero);
    time(levels, nodes, [&] {
      CHECK(cudaMemsetAsync(levels + 1, 0xff, (nodes - 1) * sizeof(int)));
      for (int level = 0; level < depth; level++) traversal<<<blocks(nodes), BLOCK>>>(levels, starts, edges, level, nodes);
    });
  }

  void run_gather() const {
    float *out = array<float>(n, zero), *table = array<float>(n, small);
    int *indices = array<int>(n, [&](int index) { return scramble(index) % n; });
    time(out, n, [&] { gather<<<blocks(n), BLOCK>>>(out, table, indices, n); });
  }

  void run_sort() const {
    const int count = n / 4;
    unsigned *keys = array<unsigned>(count, scramble), *sorted = array<unsigned>(count, zero);
    size_t bytes = 0;
    CHECK(cub::DeviceRadixSort::SortKeys(nullptr, bytes, keys, sorted, count));
    char *scratch = array<char>(int(bytes), zero);
    time(sorted, count, [&] { CHECK(cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, sorted, count)); });
  }
};

int main(int argc, char **argv) {
  EXPECT(argc == 4 || argc == 5);
  const int scale = atoi(argv[2]);
  EXPECT(scale > 0 && scale < 1024);
  is_managed = argc == 4;
  const Workloads workloads{scale << 20, atoi(argv[3]), is_managed ? 1 : atoi(argv[4])};
  const struct {
    const char *name;
    void (Workloads::*run)() const;
  } choices[] = {{"triad", &Workloads::run_triad},   {"stencil", &Workloads::run_stencil},
                 {"matmul", &Workloads::run_matmul}, {"spmv", &Workloads::run_spmv},
                 {"gather", &Workloads::run_gather}, {"traversal", &Workloads::run_traversal},
                 {"sort", &Workloads::run_sort},     {"jacobi", &Workloads::run_jacobi}};
  for (const auto &choice : choices)
    if (!strcmp(choice.name, argv[1])) {
      (workloads.*choice.run)();
      return 0;
    }
  EXPECT(!"there is such a workload");
}
