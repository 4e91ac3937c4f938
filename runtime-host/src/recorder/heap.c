// libuvmprof-heap.so: lists the large blocks of the heap, for `pageable.rs`. It is a library of its
// own, so that only machines whose GPUs may reach the heap have their allocator wrapped.
//
// It takes no lock, so a fork or a signal finds none taken. A block for which there is no room goes
// unlisted, and counts as a part of its mapping.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unwind.h>

enum { MIN_BYTES = 64 << 10, BUCKET_BITS = 11, WAYS = 8, SLOTS = WAYS << BUCKET_BITS, FRAMES = 16 };
enum { VACANT, BEING_FILLED };

struct block {
  uint64_t serial, bytes;
  uintptr_t frames[FRAMES];
};

static _Atomic uintptr_t addresses[SLOTS];
static struct block blocks[SLOTS];
static _Atomic uint64_t changes;
static _Atomic int is_stopped;
static __thread __attribute__((tls_model("initial-exec"))) int is_busy;

static size_t first_slot(const void *address) {
  return ((uintptr_t)address * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)) * WAYS;
}

struct walk {
  struct block *block;
  uintptr_t caller;
  int count;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *state) {
  struct walk *walk = state;
  uintptr_t address = _Unwind_GetIP(context);
  if (walk->count || address == walk->caller) walk->block->frames[walk->count++] = address;
  return walk->count < FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void *listed(void *address, size_t bytes, void *caller) {
  if (bytes < MIN_BYTES || !address || is_stopped || is_busy) return address;
  for (size_t first = first_slot(address), slot = first; slot < first + WAYS; slot++) {
    uintptr_t vacant = VACANT;
    if (!atomic_compare_exchange_strong(&addresses[slot], &vacant, BEING_FILLED)) continue;
    blocks[slot] = (struct block){.serial = ++changes, .bytes = bytes};
    is_busy = 1;
    _Unwind_Backtrace(add_frame, &(struct walk){&blocks[slot], (uintptr_t)caller, 0});
    is_busy = 0;
    addresses[slot] = (uintptr_t)address;
    changes++;
    break;
  }
  return address;
}

static void unlist(const void *address) {
  if (!address || is_stopped) return;
  for (size_t first = first_slot(address), slot = first; slot < first + WAYS; slot++) {
    if (addresses[slot] != (uintptr_t)address) continue;
    addresses[slot] = VACANT;
    changes++;
  }
}

static uint64_t count_changes(void) { return changes; }

static void each(void (*visit)(void *, uint64_t, const struct block *), void *state) {
  for (size_t slot = 0; slot < SLOTS; slot++) {
    uintptr_t address = addresses[slot];
    if (address <= BEING_FILLED) continue;
    struct block copy = blocks[slot];
    if (addresses[slot] == address) visit(state, address, &copy);
  }
}

static void stop(void) { is_stopped = 1; }

const struct {
  uint64_t (*changes)(void);
  void (*each)(void (*)(void *, uint64_t, const struct block *), void *);
  void (*stop)(void);
} uvmprof_heap_v1 = {count_changes, each, stop};

// The program's own allocator, which may not be the C library's. While the loader looks for it,
// allocations fail, which the loader allows for.
static void *find(const char *name) {
  static __thread __attribute__((tls_model("initial-exec"))) volatile int is_looking;
  if (is_looking) return NULL;
  is_looking = 1;
  // Not by its name, which is the recorder's too.
  void *(*look_up)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  void *found = look_up(RTLD_NEXT, name);
  is_looking = 0;
  return found;
}

#define NEXT(name)                       \
  static __typeof__(name) *_Atomic next; \
  if (!next) next = find(#name)
#define LISTED(call, bytes) listed(next ? (call) : NULL, bytes, __builtin_return_address(0))

void *malloc(size_t bytes) {
  NEXT(malloc);
  return LISTED(next(bytes), bytes);
}

void *calloc(size_t count, size_t bytes) {
  NEXT(calloc);
  return LISTED(next(count, bytes), count * bytes);
}

void *realloc(void *address, size_t bytes) {
  NEXT(realloc);
  unlist(address);
  return LISTED(next(address, bytes), bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
  NEXT(aligned_alloc);
  return LISTED(next(alignment, bytes), bytes);
}

void *memalign(size_t alignment, size_t bytes) {
  NEXT(memalign);
  return LISTED(next(alignment, bytes), bytes);
}

int posix_memalign(void **address, size_t alignment, size_t bytes) {
  NEXT(posix_memalign);
  int status = next ? next(address, alignment, bytes) : -1;
  if (!status) listed(*address, bytes, __builtin_return_address(0));
  return status;
}

void free(void *address) {
  NEXT(free);
  unlist(address);
  if (next) next(address);
}
