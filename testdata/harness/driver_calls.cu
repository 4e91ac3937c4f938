// The rarer calls of the driver. The first argument names a group.
#include "../programs/support.h"
#include <cuda.h>
#include <dlfcn.h>
#include <string>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

struct Pair { int *first, *second; };

__global__ void store(int *word) { *word = 1; }
__global__ void store_second(Pair pair) { *pair.second = 1; }
__global__ void store_through(int **table) { **table = 1; }
__global__ void await_flag(const volatile int *flag) { while (!*flag) {} }

// It has each kind of access that no probe sees, and makes none of them while the word is zero.
__global__ void opaque(int *word, cudaTextureObject_t texture, cudaSurfaceObject_t surface, const CUtensorMap *map) {
  if (!*word) return;
  asm volatile("{ .reg .b32 t<4>; tex.1d.v4.s32.s32 {t0, t1, t2, t3}, [%0, {%2}]; sust.b.1d.b32.trap [%1, {%2}], {t0}; }"
               ::"l"(texture), "l"(surface), "r"(*word));
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%1];" ::"l"(map), "r"(*word));
#endif
}

const char *const UNPROBED = ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 p) {"
                             ".reg .u64 a; ld.param.u64 a, [p]; st.global.u32 [a], 1; ret; }";

static CUdeviceptr at(const void *pointer, size_t pages = 0) { return (CUdeviceptr)pointer + pages * PAGE_BYTES; }

static CUresult launch(CUfunction function, void *argument, CUstream stream) {
  void *arguments[] = {&argument};
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

static void replay_captured(CUstream stream) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, stream));
}

static void words(CUstream stream, int *pages) {
  DRIVER(cuStreamWriteValue32(stream, at(pages, 1), 1, 0));
  DRIVER(cuStreamWaitValue64(stream, at(pages, 2), 0, CU_STREAM_WAIT_VALUE_EQ));
  CUstreamBatchMemOpParams batch[2]{};
  batch[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, at(pages, 3), {7}, 0, 0};
  batch[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, at(pages, 4), {0}, CU_STREAM_WAIT_VALUE_EQ, 0};
  DRIVER(cuStreamBatchMemOp(stream, 2, batch, 0));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  DRIVER(cuStreamBatchMemOp(stream, 2, batch, 0));
  replay_captured(stream);
}

#if CUDA_VERSION >= 13000
static void pools(CUstream stream) {
  for (auto type : {CU_MEM_ALLOCATION_TYPE_MANAGED, CU_MEM_ALLOCATION_TYPE_PINNED}) {
    CUmemPoolProps properties{};
    properties.allocType = type;
    properties.location.type = type == CU_MEM_ALLOCATION_TYPE_PINNED ? CU_MEM_LOCATION_TYPE_HOST_NUMA : CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemoryPool pool;
    CUdeviceptr memory;
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    DRIVER(cuMemPoolCreate(&pool, &properties));
    if (type == CU_MEM_ALLOCATION_TYPE_PINNED) DRIVER(cuMemPoolSetAccess(pool, &access, 1));
    DRIVER(cuMemAllocFromPoolAsync(&memory, 2 * PAGE_BYTES, pool, stream));
    store<<<1, 1, 0, stream>>>((int *)memory);
  }
}

static void copies(CUstream stream, int *pages) {
  CUmemcpyAttributes attributes{};
  attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  // These two are newer than the headers.
  auto linear = (CUresult(*)(CUdeviceptr, CUdeviceptr, size_t, void *, CUstream))dlsym(RTLD_DEFAULT, "cuMemcpyWithAttributesAsync");
  auto solid = (CUresult(*)(void *, unsigned long long, CUstream))dlsym(RTLD_DEFAULT, "cuMemcpy3DWithAttributesAsync");
  DRIVER(linear(at(pages, 5), at(pages, 8), PAGE_BYTES + 1, &attributes, stream));

  CUarray array;
  const CUDA_ARRAY3D_DESCRIPTOR description{300, 3, 0, CU_AD_FORMAT_FLOAT, 4, 0};
  DRIVER(cuArray3DCreate(&array, &description));
  CUDA_MEMCPY3D_BATCH_OP copy{};
  copy.src.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
  copy.src.op.ptr = {at(pages, 10), 1024, 0, {}};
  copy.dst.type = CU_MEMCPY_OPERAND_TYPE_ARRAY;
  copy.dst.op.array.array = array;
  copy.extent = {300, 3, 1};
  copy.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  DRIVER(solid(&copy, 0, stream));
  std::swap(copy.src, copy.dst);
  DRIVER(cuMemcpy3DBatchAsync(1, &copy, 0, stream));
}
#endif

static void windows(int *pages) {
  CUDA_TEXTURE_DESC sampling{};
  CUDA_RESOURCE_DESC linear{}, pitched{};
  linear.resType = CU_RESOURCE_TYPE_LINEAR;
  linear.res.linear = {at(pages, 1), CU_AD_FORMAT_FLOAT, 1, 2 * PAGE_BYTES};
  pitched.resType = CU_RESOURCE_TYPE_PITCH2D;
  pitched.res.pitch2D = {at(pages, 4), CU_AD_FORMAT_FLOAT, 1, 16, 3, PAGE_BYTES};
  CUtexObject texture;
  for (auto *resource : {&linear, &pitched, &linear}) DRIVER(cuTexObjectCreate(&texture, resource, &sampling, nullptr));

  CUtensorMap map;
  const cuuint64_t sizes[] = {64, 3}, stride = PAGE_BYTES;
  const cuuint32_t tile[] = {16, 1}, steps[] = {1, 1};
  DRIVER(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, (void *)at(pages, 8), sizes, &stride, tile, steps,
                                CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  DRIVER(cuTensorMapReplaceAddress(&map, (void *)at(pages, 30)));
  *pages = 0;
  opaque<<<1, 1>>>(pages, texture, 0, nullptr);
}

// With `is_alias`, both addresses show one block of memory. Else the second block may get the first's handle.
static void mappings(bool is_alias) {
  const size_t bytes = 2 << 20;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle block;
  CUdeviceptr start;
  DRIVER(cuMemAddressReserve(&start, 2 * bytes, 0, 0, 0));
  DRIVER(cuMemCreate(&block, bytes, &properties, 0));
  DRIVER(cuMemMap(start, bytes, 0, block, 0));
  if (!is_alias) {
    DRIVER(cuMemRelease(block));
    DRIVER(cuMemCreate(&block, bytes, &properties, 0));
  }
  DRIVER(cuMemMap(start + bytes, bytes, 0, block, 0));
  if (!is_alias) return;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemSetAccess(start, 2 * bytes, &access, 1));
  for (auto mapping : {start, start + bytes}) store<<<1, 1>>>((int *)(mapping + PAGE_BYTES));
}

static void arguments(CUstream stream, int *pages) {
  int *left, *right, **table;
  for (auto small : {(void **)&left, (void **)&right, (void **)&table}) CHECK(cudaMallocManaged(small, 64));
  *table = left;
  store<<<1, 1, 0, stream>>>(right + 1);
  store_second<<<1, 1, 0, stream>>>({nullptr, left});
  store_through<<<1, 1, 0, stream>>>(table);
  store<<<1, 1, 0, stream>>>(pages);
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  store<<<1, 1, 0, stream>>>(right);
  replay_captured(stream);
}

// Two single launches, and two graphs: the second runs one kernel in two shapes.
static void shapes(CUstream stream, int *pages) {
  store<<<dim3(1, 2, 3), dim3(4, 5, 6), 0, stream>>>(pages);
  cudaLaunchConfig_t config{dim3(2), dim3(7), 0, stream, nullptr, 0};
  CHECK(cudaLaunchKernelEx(&config, store, pages));
  for (int blocks : {1, 2}) {
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    store<<<1, 8, 0, stream>>>(pages);
    store_second<<<3, 9, 0, stream>>>({nullptr, pages});
    store<<<blocks, 8, 0, stream>>>(pages);
    replay_captured(stream);
  }
}

// The CPU writes a page of its own between each two calls.
static void polls(CUstream stream, int *pages) {
  CUevent event;
  DRIVER(cuEventCreate(&event, 0));
  DRIVER(cuEventRecordWithFlags(event, stream, 0));
  pages[WORDS_PER_PAGE] = 1;
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) {}
  pages[2 * WORDS_PER_PAGE] = 1;
  while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {}
  pages[3 * WORDS_PER_PAGE] = 1;
}

static void loads(CUstream stream, int *pages) {
  CUmodule module;
  CUfunction function;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  DRIVER(cuModuleLoadData(&module, UNPROBED));
  DRIVER(cuModuleGetFunction(&function, module, "k"));
  DRIVER(launch(function, (void *)at(pages, 1), stream));
  replay_captured(stream);

  CUlibrary library;
  CUkernel kernel;
  await_flag<<<1, 1, 0, stream>>>(pages);
  DRIVER(cuLibraryLoadData(&library, UNPROBED, nullptr, nullptr, 0, nullptr, nullptr, 0));
  *(volatile int *)pages = 1;
  DRIVER(cuLibraryEnumerateKernels(&kernel, 1, library));
  DRIVER(launch((CUfunction)kernel, (void *)at(pages, 2), stream));

  // A handle that is neither a function nor a kernel any more.
  DRIVER(cuModuleUnload(module));
  EXPECT(launch(function, pages, stream) == CUDA_ERROR_INVALID_HANDLE);
}

int main(int, char **argv) {
  const std::string group = argv[1];
  int *pages = managed_pages(32);
  CUstream stream;
  DRIVER(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  if (group == "accesses") {
#if CUDA_VERSION >= 13000
    pools(stream);
    copies(stream, pages);
#endif
    words(stream, pages);
    mappings(false);
  } else if (group == "windows") windows(pages);
  else if (group == "alias") mappings(true);
  else if (group == "arguments") arguments(stream, pages);
  else if (group == "shapes") shapes(stream, pages);
  else if (group == "polls") polls(stream, pages);
  else if (group == "loads") loads(stream, pages);
  CHECK(cudaDeviceSynchronize());
}
