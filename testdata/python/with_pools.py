"""Takes arrays from a pool as PyTorch, RMM and CuPy would. Its argument is `allocators.cpp`, built."""

import contextlib
import importlib
import sys
import threading
from ctypes import CDLL, byref, c_bool, c_int64, c_size_t, c_uint64, c_void_p

from example import PAGE

allocators, cuda, context, pool = CDLL(sys.argv[1]), CDLL("libcuda.so.1"), c_void_p(), c_uint64()
allocators.rmm_pool.restype = c_bool
assert not (
    cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(byref(context), 0) or cuda.cuCtxSetCurrent(context)
)
assert not cuda.cuMemAllocManaged(byref(pool), c_size_t(64 * PAGE), 1)
with contextlib.suppress(SystemError):
    importlib.import_module("cupy.cuda.memory")
hooks = importlib.import_module("cupy.cuda.memory_hook").hooks


def in_thread() -> None:
    late = hooks.own.malloc_postprocess(size=4 * PAGE, mem_ptr=pool.value + 32 * PAGE, device_id=0)
    assert late is None


tensor = allocators.torch(pool, c_int64(PAGE))
buffer = allocators.rmm_pool(c_uint64(pool.value + 8 * PAGE), c_int64(2 * PAGE))
array = hooks.own.malloc_postprocess(size=3 * PAGE, mem_ptr=pool.value + 16 * PAGE, device_id=0)
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
allocators.torch(pool, c_int64(-PAGE))
assert buffer
assert allocators.rmm_pool(c_uint64(pool.value + 8 * PAGE), c_int64(-2 * PAGE))
hooks.own.free_preprocess(mem_ptr=pool.value + 16 * PAGE, device_id=0)
