"""Two GPUs read one table in turn. Usage: with_a_table.py LIBRARY"""

import ctypes
import sys

from example import PAGE, WRITTEN_PAGES

library = ctypes.CDLL(sys.argv[1])
library.allocate.restype = ctypes.c_void_p

table = ctypes.c_void_p(library.allocate(512 * PAGE))
results = [ctypes.c_void_p(library.allocate(512 * WRITTEN_PAGES * PAGE)) for _ in range(2)]
for step in range(20):
    library.launch(step % 2, results[step % 2], table)
