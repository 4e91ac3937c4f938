// Stands in for CUPTI, with the records of the real headers. Preloaded as libcuda.so.1, it sits
// between uvmprof and the virtual driver at $DRIVER, and so sees uvmprof's own work as CUPTI would.
//
// Its GPUs have room for one page: a kernel whose name starts with "touch" faults in the page at
// its first argument, and that or a prefetch evicts the page before.
//
// It has one subscriber, and its driver serves one copy of CUPTI; own_profiler.cu has others.
//
// $DROP is how many records it loses.
// $REFUSE is a list such as "subscribe=39 counter8=27 kind25=30", or "hang".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <cupti.h>
#include <dlfcn.h>
#include <mutex>
#include <unistd.h>

#if CUDA_VERSION >= 13000
using Counter = CUpti_ActivityUnifiedMemoryCounter3;
using Kernel = CUpti_ActivityKernel11;
using Copy = CUpti_ActivityMemcpy6;
#else
using Counter = CUpti_ActivityUnifiedMemoryCounter2;
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
#endif
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;

#define KIND(name) CUPTI_ACTIVITY_KIND_##name
#define COUNTER(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name
#define CAUSE(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_##name
#define REAL(name) ((decltype(&name))dlsym(dlopen(getenv("DRIVER"), RTLD_NOW), #name))
#define REQUIRE(rule) ((rule) ? (void)0 : (fprintf(stderr, "CUPTI's rule is broken: %s\n", #rule), abort()))

constexpr uint32_t CPU = CUPTI_UNIFIED_MEMORY_CPU_DEVICE_ID;
constexpr size_t PAGE = 4096, MAX_RECORDS = 4;

static std::recursive_mutex lock;
static CUpti_CallbackFunc on_call;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool enabled[256], counted[16], follows[8], in_callback;
static void *holder;
static bool finalized;
static thread_local bool at_exit_of_call;
static uint32_t correlation;
static size_t dropped, delivered;
static uint64_t resident;
static struct Buffer {
  uint8_t *start;
  size_t bytes, used, records;
  bool unfinished;
} buffers[1024];
static size_t filling;

static CUptiResult refusal(const char *what, int number = -1) {
  char key[32];
  snprintf(key, sizeof key, number < 0 ? "%s=" : "%s%d=", what, number);
  const char *found = getenv("REFUSE") ? strstr(getenv("REFUSE"), key) : nullptr;
  return found ? (CUptiResult)atoi(found + strlen(key)) : CUPTI_SUCCESS;
}

static CUptiResult attach() {
  REQUIRE(!finalized);
  if (holder && holder != &on_call) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return holder = &on_call, CUPTI_SUCCESS;
}

static uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

template <class Record> static void add(CUpti_ActivityKind kind, Record record, bool finished = true) {
  std::lock_guard held(lock);
  if (!enabled[kind]) return;
  if (buffers[filling].records == MAX_RECORDS) filling++;
  Buffer &buffer = buffers[filling];
  size_t most;
  if (!buffer.start) request(&buffer.start, &buffer.bytes, &most);
  REQUIRE((uintptr_t)buffer.start % ACTIVITY_RECORD_ALIGNMENT == 0 && buffer.used + sizeof record <= buffer.bytes);
  record.kind = kind;
  record.start = now();
  record.end = finished ? record.start + 1000 : CUPTI_TIMESTAMP_UNKNOWN;
  memcpy(buffer.start + buffer.used, &record, sizeof record);
  buffer.used += sizeof record, buffer.records++, buffer.unfinished |= !finished;
}

static void count(CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t address, uint64_t value, uint32_t from, uint32_t to, uint32_t flags) {
  Counter record = {};
  record.counterKind = kind, record.address = address, record.value = value;
  record.srcId = from, record.dstId = to, record.flags = flags;
  if (counted[kind]) add(KIND(UNIFIED_MEMORY_COUNTER), record);
}

template <class Record> static Record on(CUstream stream) {
  Record record = {};
  CUdevice device;
  uint32_t context_id, stream_id;
  cuCtxGetDevice(&device), cuptiGetContextId(nullptr, &context_id), cuptiGetStreamIdEx(nullptr, stream, 0, &stream_id);
  record.deviceId = device, record.contextId = context_id, record.streamId = stream_id;
  return record;
}

static void bring(uint64_t page, uint32_t gpu, uint32_t cause) {
  if (resident) count(COUNTER(BYTES_TRANSFER_DTOH), resident, PAGE, gpu, CPU, CAUSE(EVICTION));
  count(COUNTER(BYTES_TRANSFER_HTOD), resident = page, PAGE, CPU, gpu, cause);
}

// Reports a call for as long as it lives. The driver's calls within the runtime's share its id.
struct Call {
  static inline thread_local int depth;
  CUpti_CallbackDomain domain;
  CUpti_CallbackData data = {};
  Call(CUpti_CallbackDomain domain, const char *name) : domain(domain) {
    data.functionName = name, data.correlationId = depth++ ? correlation : ++correlation;
    report(CUPTI_API_ENTER);
  }
  ~Call() { report(CUPTI_API_EXIT), depth--; }
  void report(CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    at_exit_of_call = site == CUPTI_API_EXIT;
    if (CUpti_CallbackFunc subscribed = on_call; subscribed && follows[domain]) subscribed(nullptr, domain, 0, &data);
    at_exit_of_call = false;
  }
};

extern "C" {

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  Call call(CUPTI_CB_DOMAIN_RUNTIME_API, __func__);
  return ((decltype(&cudaMemcpyAsync))dlsym(dlopen(CUDA_VERSION < 13000 ? "libcudart.so.12" : "libcudart.so.13", RTLD_NOW), __func__))(to, from, bytes, kind, stream);
}

// For the program: one record of each remaining kind, and each way to lose some.
void double_add_others(uint64_t page) {
  count(COUNTER(CPU_PAGE_FAULT_COUNT), page, 0x401000, 77, 77, CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_READ);
  count(COUNTER(BYTES_TRANSFER_DTOD), page, 2 * PAGE, 1, 0, CAUSE(PREFETCH));
  count(COUNTER(THRASHING), page, PAGE, 0b11, 77, 0);
  count(COUNTER(THROTTLING), page, 77, 1, 77, 0);
  count(COUNTER(REMOTE_MAP), page, PAGE, 1, CPU, CUPTI_ACTIVITY_UNIFIED_MEMORY_REMOTE_MAP_CAUSE_POLICY);
  auto copy = on<PeerCopy>(nullptr);
  copy.bytes = 300, copy.srcDeviceId = 0, copy.dstDeviceId = 1;
  add(KIND(MEMCPY2), copy);
  auto kernel = on<Kernel>(nullptr);
  kernel.name = "behind_the_gate", kernel.correlationId = ++correlation;
  add(KIND(CONCURRENT_KERNEL), kernel);
  std::lock_guard held(lock);
  dropped += getenv("DROP") ? atoi(getenv("DROP")) : 0;
}

// Only a forced flush delivers the buffer that this goes into.
void double_add_unfinished() {
  std::lock_guard held(lock);
  add(KIND(MEMSET), on<Memset>(nullptr), false);
}

void double_wait_for_a_flush() {
  while (enabled[KIND(CONCURRENT_KERNEL)] && !__atomic_load_n(&delivered, __ATOMIC_RELAXED)) usleep(1000);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned shared, CUstream stream, void **arguments, void **extra) {
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, __func__);
  auto kernel = on<Kernel>(stream);
  const char *name;
  if (cuFuncGetName(&name, function)) cuKernelGetName(&name, (CUkernel)function);
  kernel.name = strdup(name), kernel.correlationId = call.data.correlationId;
  if (!strncmp(name, "uvmprof_", 8)) puts("the recorder ran a kernel");
  add(KIND(CONCURRENT_KERNEL), kernel);
  if (!strncmp(name, "touch", 5)) {
    uint64_t page = *(uint64_t *)arguments[0];
    count(COUNTER(GPU_PAGE_FAULT), page, 3, kernel.deviceId, 77, CUPTI_ACTIVITY_UNIFIED_MEMORY_ACCESS_TYPE_WRITE);
    bring(page, kernel.deviceId, CAUSE(COHERENCE));
  }
  return REAL(cuLaunchKernel)(function, x, y, z, block_x, block_y, block_z, shared, stream, arguments, extra);
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr page, size_t bytes, CUmemLocation to, unsigned flags, CUstream stream) {
  if (to.type == CU_MEM_LOCATION_TYPE_DEVICE) bring(page, to.id, CAUSE(USER));
  return REAL(cuMemPrefetchAsync_v2)(page, bytes, to, flags, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, __func__);
  auto record = on<Memset>(stream);
  record.bytes = bytes, record.correlationId = call.data.correlationId;
  add(KIND(MEMSET), record);
  return REAL(cuMemsetD8Async)(to, value, bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, __func__);
  auto record = on<Copy>(stream);
  record.correlationId = call.data.correlationId, record.bytes = bytes, record.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  add(KIND(MEMCPY), record);
  return REAL(cuMemcpyDtoHAsync_v2)(to, from, bytes, stream);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  Call call(CUPTI_CB_DOMAIN_DRIVER_API, __func__);
  return REAL(cuCtxGetCurrent)(context);
}

CUresult cuGetExportTable(const void **table, const CUuuid *) { return *table = &holder, CUDA_SUCCESS; }

#undef cuDevicePrimaryCtxReset
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  {
    std::lock_guard held(lock);
    memset(buffers, 0, sizeof buffers);
    resident = 0;
  }
  return REAL(cuDevicePrimaryCtxReset)(device);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *found) {
  CUresult status = REAL(cuGetProcAddress_v2)(name, function, version, flags, found);
#define SWAP(name) if (!status && *function == (void *)REAL(name)) *function = (void *)name;
  SWAP(cuGetProcAddress_v2) SWAP(cuLaunchKernel) SWAP(cuMemPrefetchAsync_v2) SWAP(cuMemsetD8Async) SWAP(cuMemcpyDtoHAsync_v2) SWAP(cuDevicePrimaryCtxReset)
  return status;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *) {
  if (refusal("subscribe")) return refusal("subscribe");
  if (attach() || on_call) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return on_call = callback, *subscriber = (CUpti_SubscriberHandle)&on_call, CUPTI_SUCCESS;
}

#if CUDA_VERSION < 13000
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *data, const char *parameters) {
  REQUIRE(!strcmp(parameters, "parameters"));
  return cuptiSubscribe(subscriber, callback, data);
}
#endif

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  REQUIRE(on_call && subscriber == (CUpti_SubscriberHandle)&on_call);
  memset(follows, 0, sizeof follows);
  return on_call = nullptr, CUPTI_SUCCESS;
}

// Anywhere else, the caller would have had to wait for the GPU.
CUptiResult cuptiFinalize() {
  REQUIRE(at_exit_of_call);
  memset(enabled, 0, sizeof enabled);
  return finalized = true, holder = nullptr, CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain) {
  REQUIRE(subscriber == (CUpti_SubscriberHandle)&on_call);
  if (refusal("callback")) return refusal("callback");
  follows[domain] = enable;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed) {
  if (attach()) return attach();
  return request = requested, complete = completed, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *configs, uint32_t count) {
  int gpus, active;
  unsigned flags;
  REQUIRE(cuDeviceGetCount(&gpus) == CUDA_SUCCESS && !enabled[KIND(UNIFIED_MEMORY_COUNTER)]);
  for (int gpu = 0; gpu < gpus; gpu++) REQUIRE(!cuDevicePrimaryCtxGetState(gpu, &flags, &active) && !active);
  if (refusal("configure")) return refusal("configure");
  memset(counted, 0, sizeof counted);
  for (uint32_t i = 0; i < count; i++) {
    if (refusal("counter", configs[i].kind)) return refusal("counter", configs[i].kind);
    counted[configs[i].kind] = configs[i].enable;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  REQUIRE(request && kind != KIND(KERNEL));
  return enabled[kind] = !refusal("kind", kind), refusal("kind", kind);
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = false, attach(); }

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  REQUIRE(!attach());
  bool forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  while (forced && getenv("REFUSE") && !strcmp(getenv("REFUSE"), "hang")) pause();
  std::lock_guard held(lock);
  for (Buffer *buffer = buffers; buffer <= buffers + filling; buffer++) {
    if (!buffer->start || (buffer->unfinished && !forced)) continue;
    in_callback = true;
    complete(nullptr, 0, buffer->start, buffer->bytes, buffer->used);
    in_callback = false, *buffer = {}, delivered++;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
  std::lock_guard held(lock);
  REQUIRE(!in_callback);
  uint8_t *next = *record ? (uint8_t *)*record : buffer;
  switch (*record ? (*record)->kind : KIND(INVALID)) {
    case KIND(UNIFIED_MEMORY_COUNTER): next += sizeof(Counter); break;
    case KIND(CONCURRENT_KERNEL): next += sizeof(Kernel); break;
    case KIND(MEMCPY): next += sizeof(Copy); break;
    case KIND(MEMCPY2): next += sizeof(PeerCopy); break;
    case KIND(MEMSET): next += sizeof(Memset); break;
    default: break;
  }
  if (next >= buffer + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = (CUpti_Activity *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count) {
  std::lock_guard held(lock);
  return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *time) { return *time = now(), CUPTI_SUCCESS; }

// Neither id is the driver's: nothing promises that CUPTI's are.
CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
  unsigned long long own;
  return cuCtxGetId(context, &own) ? CUPTI_ERROR_INVALID_CONTEXT : (*id = own + 500, CUPTI_SUCCESS);
}

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t *id) {
  unsigned long long own;
  return cuStreamGetId(stream, &own) ? CUPTI_ERROR_INVALID_STREAM : (*id = own + 1000, CUPTI_SUCCESS);
}

CUptiResult cuptiGetResultString(CUptiResult, const char **) { return CUPTI_ERROR_INVALID_PARAMETER; }
}
