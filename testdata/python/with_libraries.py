"""Calls one of NVIDIA's libraries on managed memory, and says which pages the call must be given.

Its argument names the library. It finds those of a CUDA toolkit, and those that pip installs.
"""

import sys
from ctypes import CDLL, byref, c_double, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

from example import PAGE, skip

READ, WRITE = 1, 2
FLOAT, INDEX_32 = 0, 2
SIDE = 128
BYTES = SIDE * SIDE * 4
ONE, ZERO = byref(c_float(1)), byref(c_float(0))


def load(name: str, versions: "list[int]") -> CDLL:
    files = [f"lib{name}.so.{version}" for version in versions]
    installed = [
        str(it) for folder in sys.path for file in files for it in Path(folder).glob(f"nvidia/*/lib/{file}")
    ]
    for path in files + installed:
        try:
            return CDLL(path)
        except OSError:
            pass
    skip(f"lib{name} is not installed")


def ok(status: int) -> None:
    assert status == 0, status


def started(status: int) -> None:
    if status != 0:
        skip(f"the library does not start here: status {status}")


cuda, gpus, context = CDLL("libcuda.so.1"), c_int(), c_void_p()
ok(cuda.cuInit(0) or cuda.cuDeviceGetCount(byref(gpus)))
ok(cuda.cuDevicePrimaryCtxRetain(byref(context), 0) or cuda.cuCtxSetCurrent(context))


def operand(kind: int, used: int = BYTES, gpu: int = 0) -> c_void_p:
    """It holds zeros, and has a page more than is used."""
    address = c_uint64()
    ok(cuda.cuMemAllocManaged(byref(address), c_size_t(used + PAGE), 1))
    ok(cuda.cuMemsetD8_v2(address, 0, c_size_t(used + PAGE)) or cuda.cuCtxSynchronize())
    print("operand", gpu, kind, address.value, used)
    return c_void_p(address.value)


def cublas() -> None:
    library, handle = load("cublas", [12, 13]), c_void_p()
    started(library.cublasCreate_v2(byref(handle)))
    a, b, c = operand(READ), operand(READ), operand(WRITE)
    ok(library.cublasSgemm_v2(handle, 0, 1, SIDE, SIDE, SIDE, ONE, a, SIDE, b, SIDE, ZERO, c, SIDE))


def cusparse() -> None:
    library, handle, a, x, y = load("cusparse", [12]), c_void_p(), c_void_p(), c_void_p(), c_void_p()
    started(library.cusparseCreate(byref(handle)))
    size, needed = c_int64(SIDE * SIDE), c_size_t()
    offsets, columns, values = operand(READ, BYTES + 4), operand(READ), operand(READ)
    (c_int * (size.value + 1)).from_address(offsets.value or 0)[:] = list(range(size.value + 1))
    (c_int * size.value).from_address(columns.value or 0)[:] = list(range(size.value))
    types = (INDEX_32, INDEX_32, 0, FLOAT)
    ok(library.cusparseCreateCsr(byref(a), size, size, size, offsets, columns, values, *types))
    ok(library.cusparseCreateDnVec(byref(x), size, operand(READ), FLOAT))
    ok(library.cusparseCreateDnVec(byref(y), size, operand(WRITE), FLOAT))
    product, scratch = (handle, 0, ONE, a, x, ZERO, y, FLOAT, 0), c_uint64()
    ok(library.cusparseSpMV_bufferSize(*product, byref(needed)))
    ok(cuda.cuMemAlloc_v2(byref(scratch), c_size_t(needed.value + 1)))
    ok(library.cusparseSpMV(*product, scratch))


def cufft() -> None:
    library, plan, complex_to_complex = load("cufft", [11, 12]), c_int(), 0x29
    sizes = (c_int * 1)(BYTES // 8)
    started(library.cufftPlanMany(byref(plan), 1, sizes, None, 1, 0, None, 1, 0, complex_to_complex, 1))
    ok(library.cufftXtExec(plan, operand(READ), operand(WRITE), -1))


def curand() -> None:
    library, generator, default = load("curand", [10]), c_void_p(), 100
    started(library.curandCreateGenerator(byref(generator), default))
    numbers = (operand(WRITE), c_size_t(BYTES // 8), c_double(3), c_double(0.5))
    started(library.curandGenerateNormalDouble(generator, *numbers))


def nccl() -> None:
    library, ranks, single = load("nccl", [2]), (c_void_p * 2)(), 7
    if gpus.value < 2:
        skip("it needs two GPUs")
    started(library.ncclCommInitAll(ranks, 2, None))
    ok(cuda.cuCtxSetCurrent(context))
    buffers = [(operand(READ, gpu=gpu), operand(WRITE, gpu=gpu)) for gpu in range(2)]
    ok(library.ncclGroupStart())
    for rank, pair in zip(ranks, buffers):
        ok(library.ncclAllReduce(*pair, c_size_t(BYTES // 4), single, 0, c_void_p(rank), None))
    ok(library.ncclGroupEnd())


{it.__name__: it for it in (cublas, cusparse, cufft, curand, nccl)}[sys.argv[1]]()
for gpu in range(min(gpus.value, 2)):
    ok(cuda.cuDevicePrimaryCtxRetain(byref(context), gpu) or cuda.cuCtxSetCurrent(context))
    ok(cuda.cuCtxSynchronize())
