// Pools, 3D and batched copies, range attributes, and arrays behind textures and surfaces.
#include "check.h"

__global__ void add(int *sum, int term) { *sum += term; }
__global__ void sample(float *out, cudaTextureObject_t volume, cudaTextureObject_t line,
    cudaSurfaceObject_t image) {
  out[0] = tex3D<float>(volume, 3, 2.5f, 1.5f);
  out[1] = tex1Dfetch<float>(line, 5);
  surf2Dwrite(surf2Dread<float>(image, 0, 1) + 100, image, 4, 1);
}

const size_t WIDTH = 6, HEIGHT = 4, DEPTH = 3;
float source[DEPTH][HEIGHT][WIDTH], back[DEPTH][HEIGHT][WIDTH];

cudaPitchedPtr packed(void *memory) {
  return make_cudaPitchedPtr(memory, WIDTH * 4, WIDTH, HEIGHT);
}

void pools(cudaStream_t stream) {
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone,
      {cudaMemLocationTypeDevice, 1}};
  cudaMemAccessDesc open = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  cudaMemPool_t pool;
  OK(cudaMemPoolCreate(&pool, &properties));
  OK(cudaMemPoolSetAccess(pool, &open, 1));
  int *memory, *results = zeroed_managed<int>(2);
  for (int round = 0; round < 2; round++) {
    OK(cudaMallocFromPoolAsync(&memory, 8192, pool, stream));
    OK(cudaMemsetAsync(memory, 0, 8192, stream));
    add<<<1, 1, 0, stream>>>(memory + 1024 * round, 3 + round);
    OK(cudaMemcpyAsync(results + round, memory + 1024 * round, 4, cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(memory, stream));
  }
  OK(cudaStreamSynchronize(stream));
  unsigned long long most;
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most));
  CHECK(results[0] == 3 && results[1] == 4 && most == 8192);
  OK(cudaMemPoolDestroy(pool));

  int read_mostly;
#if CUDART_VERSION < 13000
  OK(cudaMemAdvise(results, 8, cudaMemAdviseSetReadMostly, 0));
#else
  OK(cudaMemAdvise(results, 8, cudaMemAdviseSetReadMostly, open.location));
  void *to[] = {results}, *from[] = {results + 1};
  size_t bytes = 4, first = 0;
  cudaMemcpyAttributes in_order = {cudaMemcpySrcAccessOrderStream};
  OK(cudaMemcpyBatchAsync(to, from, &bytes, 1, &in_order, &first, 1, stream));
  OK(cudaStreamSynchronize(stream));
  CHECK(results[0] == 4);
#endif
  OK(cudaMemRangeGetAttribute(&read_mostly, 4, cudaMemRangeAttributeReadMostly, results, 8));
  CHECK(read_mostly == 1);
}

void boxes() {
  cudaExtent whole = {WIDTH * 4, HEIGHT, DEPTH};
  cudaPitchedPtr here, there;
  OK(cudaSetDevice(1));
  OK(cudaMalloc3D(&there, whole));
  OK(cudaMemset3D(there, 0, whole));
  OK(cudaSetDevice(0));
  OK(cudaMalloc3D(&here, whole));
  cudaMemcpy3DParms in = {nullptr, {}, packed(source), nullptr, {}, here, whole,
      cudaMemcpyHostToDevice};
  cudaMemcpy3DPeerParms across = {nullptr, {4, 1, 1}, here, 0, nullptr, {0, 2, 0},
      there, 1, {8, 2, 2}};
  cudaMemcpy3DParms out = {nullptr, {}, there, nullptr, {}, packed(back), whole, cudaMemcpyDefault};
  OK(cudaMemcpy3D(&in));
  OK(cudaMemcpy3DPeer(&across));
  OK(cudaMemcpy3D(&out));
  CHECK(back[0][2][0] == source[1][1][1] && back[1][3][1] == source[2][2][2]);
  CHECK(back[0][2][2] == 0 && back[2][2][0] == 0);
  in.dstPos.z = 1;
  FAILS(cudaErrorInvalidValue, cudaMemcpy3D(&in));
}

void arrays() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc solid = {cudaResourceTypeArray}, flat = solid, linear = {cudaResourceTypeLinear};
  OK(cudaMalloc3DArray(&solid.res.array.array, &format, {WIDTH, HEIGHT, DEPTH}));
  OK(cudaMallocArray(&flat.res.array.array, &format, WIDTH, HEIGHT, cudaArraySurfaceLoadStore));
  cudaMemcpy3DParms in = {nullptr, {}, packed(source), solid.res.array.array, {}, {},
      {WIDTH, HEIGHT, DEPTH}, cudaMemcpyHostToDevice};
  OK(cudaMemcpy3D(&in));
  OK(cudaMemcpy2DToArray(flat.res.array.array, 0, 0, source, WIDTH * 4, WIDTH * 4, HEIGHT,
      cudaMemcpyDefault));
  float *line = zeroed_managed<float>(8), *out = zeroed_managed<float>(2);
  line[5] = 9;
  linear.res.linear = {line, format, 32};

  cudaTextureDesc nearest = {}, blended = {};
  blended.filterMode = cudaFilterModeLinear;
  cudaTextureObject_t volume, row;
  cudaSurfaceObject_t image;
  OK(cudaCreateTextureObject(&volume, &solid, &blended, nullptr));
  OK(cudaCreateTextureObject(&row, &linear, &nearest, nullptr));
  FAILS(cudaErrorInvalidValue, cudaCreateSurfaceObject(&image, &solid));
  OK(cudaCreateSurfaceObject(&image, &flat));
  sample<<<1, 1>>>(out, volume, row, image);
  OK(cudaDestroyTextureObject(volume));
  OK(cudaMemcpy2DFromArray(back, 4, flat.res.array.array, 4, 1, 4, 1, cudaMemcpyDeviceToHost));
  CHECK(out[0] == source[1][2][2] + 0.5f && out[1] == 9 && back[0][0][0] == source[0][1][0] + 100);
  OK(cudaFreeArray(solid.res.array.array));
}

int main() {
  for (size_t i = 0; i < DEPTH * HEIGHT * WIDTH; i++)
      source[i / WIDTH / HEIGHT][i / WIDTH % HEIGHT][i % WIDTH] = i;
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  pools(stream);
  boxes();
  arrays();
}
