// Knows nothing of CUDA until it opens the library that its argument names.
#include <dlfcn.h>
#include <stdio.h>

int main(int, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  int status = ((int (*)())dlsym(library, "touch_pages"))();
  return status | dlclose(library);
}
