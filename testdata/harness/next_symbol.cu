// A library that wraps a C function, as allocators and tracers do. If dlsym mistook its caller for
// the profiler, RTLD_NEXT would find this wrapper again.
#include <cstdio>
#include <dlfcn.h>

extern "C" int getppid() { return 0; }

__attribute__((constructor)) static void look_beyond() {
  auto next = (int (*)())dlsym(RTLD_NEXT, "getppid");
  puts(next() == 0 ? "found itself" : "found the next");
}
