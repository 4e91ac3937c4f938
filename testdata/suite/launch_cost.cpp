// Launches the suite's triad from a PTX file again and again, and prints the median seconds that a launch takes the host.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cuda.h>
#include <fstream>
#include <sstream>
#include <vector>

int main(int, char **argv) {
  constexpr int BATCHES = 301, LAUNCHES = 1000;
  std::stringstream ptx;
  ptx << std::ifstream(argv[1]).rdbuf();
  CUcontext context;
  CUmodule module;
  CUfunction triad;
  CUdeviceptr a, b, c;
  float scalar = 0;
  int n = 1024;
  void *arguments[] = {&a, &b, &c, &scalar, &n};
  int failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuModuleLoadData(&module, ptx.str().c_str()) ||
               cuModuleGetFunction(&triad, module, "_Z5triadPfPKfS1_fi");
  for (CUdeviceptr *array : {&a, &b, &c}) failed |= cuMemAlloc(array, n * sizeof(float));
  std::vector<double> seconds;
  for (int batch = 0; batch < BATCHES && !failed; batch++) {
    const auto began = std::chrono::steady_clock::now();
    for (int launch = 0; launch < LAUNCHES; launch++, scalar++)
      failed |= cuLaunchKernel(triad, 4, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / LAUNCHES);
  }
  if (failed) return 1;
  std::sort(seconds.begin(), seconds.end());
  printf("seconds %.12f\nresult none\n", seconds[BATCHES / 2]);
}
