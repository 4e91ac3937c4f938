// Makes the calls by which the allocators of PyTorch and RMM are known, and is an extension in the place of CuPy's.
#include <cstddef>
#include <cstdint>

namespace c10 {
struct Device {
  int8_t type, index;
};
void reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device) {}
} // namespace c10

// NOLINTNEXTLINE(bugprone-reserved-identifier)
namespace rmm::_RMM_26_10::mr::detail {
struct block {
  char *start;
  size_t bytes;
  bool is_head;
};
struct pool_memory_resource_impl {
  size_t calls;
  block allocate_from_block(const block &whole, size_t bytes);
  block free_block(void *start, size_t bytes);
};
block pool_memory_resource_impl::allocate_from_block(const block &whole, size_t bytes) { return calls++, block{whole.start, bytes, true}; }
block pool_memory_resource_impl::free_block(void *start, size_t bytes) { return calls++, block{(char *)start, bytes, true}; }
} // namespace rmm::_RMM_26_10::mr::detail

// With fewer than no bytes, these give an array back.
extern "C" void torch(char *start, int64_t bytes) { c10::reportMemoryUsageToProfiler(start, bytes, 0, 0, {1, 0}); }

extern "C" bool rmm_pool(char *start, int64_t bytes) {
  rmm::_RMM_26_10::mr::detail::pool_memory_resource_impl pool{};
  auto block = bytes > 0 ? pool.allocate_from_block({start, 1 << 20, false}, bytes) : pool.free_block(start, -bytes);
  return block.start == start && pool.calls == 1;
}

// The import then fails, which the script allows for.
extern "C" void *PyInit_memory() { return nullptr; }
