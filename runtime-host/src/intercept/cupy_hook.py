"""Runs inside a profiled interpreter, as that imports CuPy's allocator."""

import ctypes
import sys
import threading


def watch(callback: int) -> None:
    from cupy.cuda.memory_hook import MemoryHook

    note = ctypes.PYFUNCTYPE(None, ctypes.c_uint64, ctypes.c_uint64)(callback)

    class Hook(MemoryHook):  # type: ignore[misc]
        name = "uvmprof"

        def malloc_postprocess(self, size: int, mem_ptr: int, **_: int) -> None:
            if size and mem_ptr:
                note(mem_ptr, size)

        def free_preprocess(self, mem_ptr: int, **_: int) -> None:
            note(mem_ptr, 0)

    def start_thread(*_: object) -> None:
        sys.setprofile(None)
        Hook().__enter__()

    # A hook is for one thread. A profile function is the one thing that each new thread runs first.
    Hook().__enter__()
    if getattr(threading, "_profile_hook", None) is None:
        threading.setprofile(start_thread)
