"""A kernel on memory from `malloc`, where the GPU can reach that."""

from ctypes import CDLL, addressof, byref, c_int, c_void_p

from example import THREADS, WORDS_PER_PAGE, claim_spread, skip

PAGEABLE_MEMORY_ACCESS = 88
PTX = b""".version 8.0 .target sm_70 .address_size 64
.entry spread(.param .u64 to, .param .u64 from) {
  .reg .b32 %r<2>; .reg .b64 %a<2>;
  mov.u32 %r0, %tid.x; ld.param.u64 %a0, [from]; ld.param.u64 %a1, [to];
  mad.wide.u32 %a0, %r0, 4096, %a0; mad.wide.u32 %a1, %r0, 8192, %a1;
  ld.global.u32 %r1, [%a0]; add.u32 %r1, %r1, 1; st.global.u32 [%a1], %r1;
  ret;
}"""

cuda, reaches, context, module, kernel = CDLL("libcuda.so.1"), c_int(), c_void_p(), c_void_p(), c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDeviceGetAttribute(byref(reaches), PAGEABLE_MEMORY_ACCESS, 0))
if not reaches.value:
    skip("the GPU cannot reach pageable memory")
assert not (cuda.cuDevicePrimaryCtxRetain(byref(context), 0) or cuda.cuCtxSetCurrent(context))
assert not cuda.cuModuleLoadData(byref(module), PTX)
assert not cuda.cuModuleGetFunction(byref(kernel), module, b"spread")
to, source = (c_int * (64 * WORDS_PER_PAGE))(), (c_int * (THREADS * WORDS_PER_PAGE))()
pointers = [c_void_p(addressof(it)) for it in (to, source)]
arguments = (c_void_p * 2)(*map(addressof, pointers))
assert not cuda.cuLaunchKernel(kernel, 1, 1, 1, THREADS, 1, 1, 0, None, arguments, None)
assert not cuda.cuCtxSynchronize()
assert to[2 * WORDS_PER_PAGE] == 1
claim_spread(0, 0, addressof(to), addressof(source))
print("result correct")
