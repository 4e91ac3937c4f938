// Each form of access goes to a page of its own, in inline assembly so that the form is certain.
// The pages named "never" look as if they might be touched, and are not.
#include "example.h"

enum Page {
  LOAD, STORE, ATOMIC, REDUCTION, COPY,
  GENERIC_LOAD, GENERIC_STORE, GENERIC_ATOMIC, GENERIC_REDUCTION,
  IF_TRUE, UNLESS_FALSE, BELOW_BASE, VECTOR, READ_ONLY, CHASED, IN_FUNCTION, PARTIAL_COPY,
  NEVER_IF_FALSE, NEVER_UNLESS_TRUE, NEVER_BASE, NEVER_EMPTY_COPY, NEVER_IGNORED_COPY, NEVER_PREFETCH,
  PAGES
};

__device__ __noinline__ void bump(int *anywhere) { *anywhere += 1; }

extern "C" __global__ void forms(int *pages, int one) {
  __shared__ __align__(16) int staged[16];
  unsigned shared = __cvta_generic_to_shared(staged);
  auto generic = [=](Page page) { return pages + page * WORDS_PER_PAGE; };
  auto global = [=](Page page) { return __cvta_generic_to_global(generic(page)); };
  int sum = 0, value = 0;

#define LOADING(code, address) asm volatile(code : "+r"(value) : "l"(address), "r"(one) : "memory"); sum += value
  LOADING("ld.global.u32 %0, [%1];", global(LOAD));
  LOADING("st.global.u32 [%1], %2;", global(STORE));
  LOADING("atom.global.sys.add.u32 %0, [%1], %2;", global(ATOMIC));
  LOADING("red.global.add.u32 [%1], %2;", global(REDUCTION));
  LOADING("ld.volatile.u32 %0, [%1];", generic(GENERIC_LOAD));
  LOADING("st.release.gpu.u32 [%1], %2;", generic(GENERIC_STORE));
  LOADING("atom.cas.b32 %0, [%1], 99, %2;", generic(GENERIC_ATOMIC));
  LOADING("red.or.b32 [%1], %2;", generic(GENERIC_REDUCTION));
  LOADING("{ .reg .pred p; setp.eq.u32 p, %2, 1; @p st.global.u32 [%1], %2; }", global(IF_TRUE));
  LOADING("{ .reg .pred p; setp.eq.u32 p, %2, 0; @!p ld.global.u32 %0, [%1]; }", global(UNLESS_FALSE));
  LOADING("{ .reg .pred p; setp.eq.u32 p, %2, 0; @p st.global.u32 [%1], %2; }", global(NEVER_IF_FALSE));
  LOADING("{ .reg .pred p; setp.eq.u32 p, %2, 1; @!p ld.global.u32 %0, [%1]; }", global(NEVER_UNLESS_TRUE));
  static_assert(NEVER_BASE - BELOW_BASE == 8, "the offset below ends on BELOW_BASE's last word");
  LOADING("ld.global.u32 %0, [%1+-28676];", global(NEVER_BASE));
  LOADING("st.global.v4.u32 [%1+4080], {%2, %2, %2, %2};", global(VECTOR));
  LOADING("prefetch.global.L2 [%1];", global(NEVER_PREFETCH));
  // The load overwrites its own address.
  LOADING("{ .reg .b64 a; mov.b64 a, %1; ld.global.u64 a, [a]; cvt.u32.u64 %0, a; }", global(CHASED));
  sum += __ldg(generic(READ_ONLY));

#define COPYING(code, page) asm volatile(code :: "r"(shared), "l"(global(page)), "r"(one) : "memory")
  COPYING("cp.async.ca.shared.global [%0], [%1], 16;", COPY);
  COPYING("cp.async.cg.shared.global [%0+16], [%1], 16, %2;", PARTIAL_COPY);
  COPYING("{ .reg .u32 n; sub.u32 n, %2, 1; cp.async.ca.shared.global [%0+32], [%1], 16, n; }", NEVER_EMPTY_COPY);
  COPYING("{ .reg .pred n; setp.eq.u32 n, %2, 1; cp.async.ca.shared.global [%0+48], [%1], 16, n; }", NEVER_IGNORED_COPY);
  asm volatile("cp.async.wait_all;" ::: "memory");

  // One generic access, to each of three state spaces.
  int on_stack = 0;
  bump(generic(IN_FUNCTION));
  bump(staged);
  bump(&on_stack);
  *generic(STORE) = sum + on_stack + staged[0] + staged[8] + staged[12];
}

int main(int argc, char **argv) {
  Example example(argc, argv);
  CHECK(cudaSetDevice(0));
  int *pages = managed_pages(PAGES, 7);
  example.timed([&] { forms<<<1, 1>>>(pages, 1); });

  auto claim = [&](Access access, std::initializer_list<Page> list) {
    for (Page page : list) example.claim(0, 0, access, pages + page * WORDS_PER_PAGE, 1);
  };
  claim(READ, {LOAD, COPY, GENERIC_LOAD, UNLESS_FALSE, BELOW_BASE, READ_ONLY, CHASED, PARTIAL_COPY});
  claim(WRITE, {STORE, GENERIC_STORE, IF_TRUE, VECTOR});
  claim(UPDATE, {ATOMIC, REDUCTION, GENERIC_ATOMIC, GENERIC_REDUCTION, IN_FUNCTION});
  EXPECT(pages[STORE * WORDS_PER_PAGE] == 17 * 7 + 1 + 8);
  print_result(pages, PAGES * WORDS_PER_PAGE);
}
