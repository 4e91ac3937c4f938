"""A kernel of CuPy's, on managed memory, on every GPU."""

from example import KERNEL, THREADS, WORDS_PER_PAGE, WRITTEN_PAGES, claim_spread, need

cupy, numpy = need("cupy"), need("numpy")

cupy.cuda.set_allocator(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc)
spread = cupy.RawKernel(KERNEL, "spread")
for gpu in range(cupy.cuda.runtime.getDeviceCount()):
    with cupy.cuda.Device(gpu):
        source = cupy.empty(THREADS * WORDS_PER_PAGE, "int32")
        to = cupy.empty(WRITTEN_PAGES * WORDS_PER_PAGE, "int32")
        source.set(numpy.zeros(source.size, "int32"))
        spread((1,), (THREADS,), (to, source))
        assert to.get()[2 * WORDS_PER_PAGE] == 1
        claim_spread(gpu, 0, to.data.ptr, source.data.ptr)
print("result correct")
