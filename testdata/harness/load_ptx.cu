// Runs the kernel `forms(int *pages, int one, int step)` from a PTX file, through the driver's exported names.
//
// Usage: load_ptx FILE [LAUNCH...], where a launch is GRID_X,GRID_Y,BLOCK_X,BLOCK_Y,BLOCK_Z,OFFSET,ONE,STREAM
// or the start of that. `step` is its number. After the first, so is the word at `pages` for one on stream 0.
#include "../programs/support.h"
#include <cuda.h>
#include <fstream>
#include <sstream>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

int main(int argc, char **argv) {
  std::stringstream ptx;
  ptx << std::ifstream(argv[1]).rdbuf();
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CUdeviceptr pages;
  CUstream streams[3];
  DRIVER(cuInit(0));
  DRIVER(cuDevicePrimaryCtxRetain(&context, 0));
  DRIVER(cuCtxSetCurrent(context));
  DRIVER(cuModuleLoadData(&module, ptx.str().c_str()));
  DRIVER(cuModuleGetFunction(&kernel, module, "forms"));
  DRIVER(cuMemAllocManaged(&pages, size_t(32) << 30, CU_MEM_ATTACH_GLOBAL));
  for (CUstream &stream : streams) DRIVER(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  for (int step = 0; step == 0 || step + 2 < argc; step++) {
    int numbers[] = {1, 1, 1, 1, 1, 0, 1, 0}, count = 0;
    std::stringstream launch(argc > 2 ? argv[step + 2] : "");
    for (std::string word; std::getline(launch, word, ',');) numbers[count++] = std::stoi(word);
    auto [gx, gy, x, y, z, offset, one, stream] = numbers;
    CUdeviceptr first = pages + offset;
    void *arguments[] = {&first, &one, &step};
    if (step > 0 && stream == 0) DRIVER(cuMemsetD32Async(first, step, 1, streams[0]));
    DRIVER(cuLaunchKernel(kernel, gx, gy, 1, x, y, z, 0, streams[stream], arguments, nullptr));
  }
  DRIVER(cuCtxSynchronize());
  DRIVER(cuDevicePrimaryCtxRelease(0));
}
