// A libcuda.so.1 with no GPU. It gives each request to cuGetProcAddress an address of its own, and
// at exit prints which library's function the caller ended up holding.
#include <cstdio>
#include <cstring>
#include <dlfcn.h>

constexpr int MOST = 4096, SUCCESS = 0, NO_DEVICE = 100;

struct Request {
  char name[96];
  int version;
  unsigned long long flags;
  void **holder;
};
static Request requests[MOST];
static int count;

// 4,096 functions of 8 bytes that return NO_DEVICE.
extern "C" __attribute__((visibility("hidden"))) char refusals[];
asm(".text; .balign 8; refusals: .rept 4096; mov $100, %eax; ret; .balign 8; .endr");

extern "C" int cuDriverGetVersion(int *version) { return *version = 13010, SUCCESS; }
extern "C" int cuInit(unsigned) { return NO_DEVICE; }

extern "C" int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *found) {
  int index = 0;
  while (index < count && (strcmp(requests[index].name, name) || requests[index].version != version || requests[index].flags != flags))
    index++;
  if (index == count) {
    requests[count++] = {"", version, flags, nullptr};
    strcpy(requests[index].name, name);
  }
  // The runtime's table is static; a hook's own questions are answered into its stack.
  Dl_info holder;
  if (dladdr(function, &holder)) requests[index].holder = function;

  *function = refusals + 8 * index;
  if (!strcmp(name, "cuGetProcAddress") && version >= 12000) *function = (void *)cuGetProcAddress_v2;
  if (!strcmp(name, "cuDriverGetVersion")) *function = (void *)cuDriverGetVersion;
  if (found) *found = 0;
  return SUCCESS;
}

__attribute__((destructor)) static void print_requests() {
  for (const Request *request = requests; request < requests + count; request++) {
    Dl_info owner;
    if (request->holder && dladdr(*request->holder, &owner))
      printf("%s %d %llu %s\n", request->name, request->version, request->flags, strrchr(owner.dli_fname, '/') + 1);
  }
}
