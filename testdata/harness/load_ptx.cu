// Runs the kernel of programs/forms.cu from a PTX file, through the driver's exported names.
#include "../programs/support.h"
#include <cuda.h>
#include <fstream>
#include <sstream>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

int main(int, char **argv) {
  std::stringstream ptx;
  ptx << std::ifstream(argv[1]).rdbuf();
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CUdeviceptr pages;
  int one = 1;
  void *arguments[] = {&pages, &one};
  DRIVER(cuInit(0));
  DRIVER(cuDevicePrimaryCtxRetain(&context, 0));
  DRIVER(cuCtxSetCurrent(context));
  DRIVER(cuModuleLoadData(&module, ptx.str().c_str()));
  DRIVER(cuModuleGetFunction(&kernel, module, "forms"));
  DRIVER(cuMemAllocManaged(&pages, 32 * PAGE_BYTES, CU_MEM_ATTACH_GLOBAL));
  DRIVER(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  DRIVER(cuCtxSynchronize());
  DRIVER(cuDevicePrimaryCtxRelease(0));
}
