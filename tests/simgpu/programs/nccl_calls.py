"""nccl_calls.py LIBRARY: calls each collective without a communicator, which needs no GPU."""

import ctypes
import sys

FLOAT32, SUM, ROOT, PEER = 7, 0, 0, 1

nccl, count = ctypes.CDLL(sys.argv[1]), ctypes.c_size_t(100)
nccl.ncclAllGather(None, None, count, FLOAT32, None, None)
nccl.ncclAllReduce(None, None, count, FLOAT32, SUM, None, None)
nccl.ncclBroadcast(None, None, count, FLOAT32, ROOT, None, None)
nccl.ncclReduceScatter(None, None, count, FLOAT32, SUM, None, None)
nccl.ncclReduce(None, None, count, FLOAT32, SUM, ROOT, None, None)
nccl.ncclAlltoAll(None, None, count, FLOAT32, None, None)
nccl.ncclGather(None, None, count, FLOAT32, ROOT, None, None)
nccl.ncclSend(None, count, FLOAT32, PEER, None, None)
nccl.ncclRecv(None, count, FLOAT32, PEER, None, None)
