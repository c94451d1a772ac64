"""nccl_calls.py LIBRARY: calls each collective without a communicator, which needs no GPU."""

import ctypes
import sys

FLOAT32, SUM, ROOT = 7, 0, 0

nccl, count = ctypes.CDLL(sys.argv[1]), ctypes.c_size_t(100)
nccl.ncclAllGather(None, None, count, FLOAT32, None, None)
nccl.ncclAllReduce(None, None, count, FLOAT32, SUM, None, None)
nccl.ncclBroadcast(None, None, count, FLOAT32, ROOT, None, None)
nccl.ncclReduceScatter(None, None, count, FLOAT32, SUM, None, None)
