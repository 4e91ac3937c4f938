// Arrays in pools, and in the heap. The first argument picks which.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtMem.h>

#include <cstring>
#include <vector>

#include "../programs/support.h"

constexpr int PAGES = 512;
constexpr size_t BYTES = PAGES * PAGE_BYTES;

__global__ void copy(int *to, const int *from) { to[size_t(blockIdx.x) * WORDS_PER_PAGE] = from[size_t(blockIdx.x) * WORDS_PER_PAGE]; }

char *pool;

int *take(size_t offset, const char *name) {
  nvtxResourceAttributes_t it = {NVTX_VERSION, NVTX_RESOURCE_ATTRIB_STRUCT_SIZE, NVTX_RESOURCE_TYPE_GENERIC_POINTER};
  it.identifier.pValue = pool + offset;
  it.messageType = NVTX_MESSAGE_TYPE_ASCII;
  it.message.ascii = name;
  nvtxDomainResourceCreate(nullptr, &it);
  return (int *)(pool + offset);
}

// Both GPUs read one array, and each writes its half of another.
void named() {
  int *table = take(0, "table");
  int *results = take(BYTES, "results");
  memset(table, 0, BYTES);
  for (int step = 0; step < 12; step++) {
    CHECK(cudaSetDevice(step % 2));
    copy<<<PAGES, 1>>>(results + step % 2 * BYTES / 4, table);
    wait_for_gpus();
  }
}

// Two arrays have the same bytes, one after the other. The page after them is in neither.
void regions() {
  for (const char *name : {"first", "second"}) {
    nvtxMemVirtualRangeDesc_t range = {2 * PAGE_BYTES, pool + PAGE_BYTES};
    nvtxMemRegionNameDesc_t naming = {NVTX_MEM_REGION_REF_TYPE_HANDLE, NVTX_MESSAGE_TYPE_ASCII};
    nvtxMemRegionsRegisterBatch_t made = {NVTX_EXT_COMPATID_MEM, sizeof made, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, nullptr, 1,
                                          sizeof range, &range, &naming.region.handle};
    nvtxMemRegionsRegister(nullptr, &made);
    naming.name.ascii = name;
    nvtxMemRegionsNameBatch_t names = {NVTX_EXT_COMPATID_MEM, sizeof names, 0, 1, sizeof naming, &naming};
    nvtxMemRegionsName(nullptr, &names);
    copy<<<3, 1>>>((int *)range.ptr, (const int *)range.ptr);
    nvtxMemRegionsUnregisterBatch_t ended = {NVTX_EXT_COMPATID_MEM, sizeof ended, NVTX_MEM_REGION_REF_TYPE_HANDLE, 1,
                                             sizeof naming.region, &naming.region};
    nvtxMemRegionsUnregister(nullptr, &ended);
  }
}

// Each step takes a new array, and so gets the pages that the other GPU has.
void recycled() {
  for (int step = 0; step < 8; step++) {
    nvtxMemVirtualRangeDesc_t range = {BYTES, pool};
    nvtxMemRegionsRegisterBatch_t made = {NVTX_EXT_COMPATID_MEM, sizeof made, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, nullptr, 1,
                                          sizeof range, &range};
    nvtxMemRegionsRegister(nullptr, &made);
    CHECK(cudaSetDevice(step % 2));
    copy<<<PAGES, 1>>>((int *)pool, (const int *)pool);
    wait_for_gpus();
  }
}

void heap() {
  int *source = (int *)aligned_alloc(PAGE_BYTES, BYTES);
  std::vector<int> target(BYTES / 4);
  int *unused = (int *)malloc(BYTES), *small = (int *)calloc(1, 4), on_stack = 0;
  copy<<<PAGES, 1>>>(target.data(), source);
  copy<<<1, 1>>>(&on_stack, small);
  wait_for_gpus();
  free(source);
  int *vast = (int *)malloc(size_t(1) << 30);
  copy<<<2, 1>>>(vast + (1 << 27), target.data());
  wait_for_gpus();
  free(vast), free(small), free(unused);
}

int main(int, char **arguments) {
  CHECK(cudaMallocManaged(&pool, 8 * BYTES));
  if (!strcmp(arguments[1], "named")) named();
  if (!strcmp(arguments[1], "regions")) regions();
  if (!strcmp(arguments[1], "recycled")) recycled();
  if (!strcmp(arguments[1], "heap")) heap();
  wait_for_gpus();
}
