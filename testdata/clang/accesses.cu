// Each kind of IR access goes to pages of its own. A second page is named "end": the access crosses
// into it. The pages named "never" look as if they might be touched, and are not.
#include "../programs/example.h"

enum Page {
  LOAD, STORE, ATOMIC, EXCHANGE, INCREMENT, SCOPED, READ_ONLY, UNIFORM, COPY, PARTIAL_COPY, IN_FUNCTION,
  PACKED_LOAD, PACKED_LOAD_END, PACKED_STORE, PACKED_STORE_END, BY_VALUE, BY_VALUE_END,
  COPIED_FROM, COPIED_FROM_END, COPIED_TO, COPIED_TO_END, MOVED, MOVED_END, FILLED, FILLED_END,
  NEVER_PAST_FILL, NEVER_EMPTY_FILL, NEVER_EMPTY_COPY, NEVER_USED,
  TILE, STORED_TILE = TILE + 16, PAGES = STORED_TILE + 8
};

struct __attribute__((packed)) Packed { int value; };
struct Pair { int first, second; };
#define IN(space, pointer) (void __attribute__((address_space(space))) *)(pointer)

__device__ __noinline__ void bump(int *anywhere) { *anywhere += 1; }
__device__ __noinline__ int add(Pair pair) { return pair.first + pair.second; }

__global__ void scalars(int *pages, int one) {
  __shared__ __align__(16) int staged[12];
  auto at = [=](Page page) { return pages + page * WORDS_PER_PAGE; };
  auto before = [=](Page page, int bytes) { return (char *)at(page) - bytes; };

  int sum = *at(LOAD) + __nvvm_ldg_i(at(READ_ONLY)) + __nvvm_ldu_i(at(UNIFORM));
  sum += atomicAdd(at(ATOMIC), 1) + atomicCAS(at(EXCHANGE), 99, 1);
  sum += atomicInc((unsigned *)at(INCREMENT), 99) + atomicAdd_system(at(SCOPED), 1);
  (void)(*at(NEVER_USED) + 1);

  __nvvm_cp_async_ca_shared_global_16(IN(3, staged), IN(1, at(COPY)));
  __nvvm_cp_async_cg_shared_global_16(IN(3, staged + 4), IN(1, at(PARTIAL_COPY)), one);
  __nvvm_cp_async_ca_shared_global_16(IN(3, staged + 8), IN(1, at(NEVER_EMPTY_COPY)), one - 1);
  __nvvm_cp_async_wait_all();

  sum += ((Packed *)before(PACKED_LOAD_END, 1))->value;
  ((Packed *)before(PACKED_STORE_END, 3))->value = sum;
  sum += add(*(Pair *)before(BY_VALUE_END, 4));

  __builtin_memcpy(before(COPIED_TO_END, 4), before(COPIED_FROM_END, 20), 24);
  __builtin_memmove(before(MOVED_END, 8), before(MOVED_END, 4), 12 * one);
  __builtin_memset(at(FILLED), 0, 2 * PAGE_BYTES * one);
  __builtin_memset(at(NEVER_EMPTY_FILL), 0, one - 1);

  int on_stack = 0;
  bump(at(IN_FUNCTION));
  bump(staged);
  bump(&on_stack);
  *at(STORE) = sum + on_stack + staged[0] + staged[4] + staged[8];
  __nvvm_ldg_i(at(NEVER_USED));
}

// The rows of the loaded tile are a page apart, and those of the stored one half a page.
__global__ void tiles(float *pages) {
  float tile[8];
  __hmma_m16n16k16_ld_c_f32(tile, pages + TILE * WORDS_PER_PAGE, WORDS_PER_PAGE, 0);
  __hmma_m16n16k16_st_c_f32(pages + STORED_TILE * WORDS_PER_PAGE, tile, WORDS_PER_PAGE / 2, 1);
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  CHECK(cudaSetDevice(0));
  int *pages = managed_pages(PAGES, 7);
  example.timed([&] { scalars<<<1, 1>>>(pages, 1); });
  example.timed([&] { tiles<<<1, 32>>>((float *)pages); });

  auto claim = [&](int launch, Access access, int count, std::initializer_list<Page> list) {
    for (Page page : list) example.claim(0, launch, access, pages + page * WORDS_PER_PAGE, count * WORDS_PER_PAGE);
  };
  claim(0, READ, 1, {LOAD, READ_ONLY, UNIFORM, COPY, PARTIAL_COPY});
  claim(0, READ, 2, {PACKED_LOAD, BY_VALUE, COPIED_FROM});
  claim(0, WRITE, 1, {STORE});
  claim(0, WRITE, 2, {PACKED_STORE, COPIED_TO, FILLED});
  claim(0, UPDATE, 1, {ATOMIC, EXCHANGE, INCREMENT, SCOPED, IN_FUNCTION});
  claim(0, UPDATE, 2, {MOVED});
  claim(1, READ, 16, {TILE});
  claim(1, WRITE, 8, {STORED_TILE});
  print_result(pages, PAGES * WORDS_PER_PAGE);
}
