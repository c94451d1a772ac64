"""The simulated NCCL tells a profiler what the real one does."""

import os
import subprocess
import sys

from simgpu.harness import PROGRAMS, injected_library, simulate


def test_nvtx_ranges_are_the_real_librarys(build, cache):
    (real,) = cache.glob("test/lib/python3*/site-packages/nvidia/nccl/lib/libnccl.so.2")
    command = [sys.executable, PROGRAMS / "nccl_calls.py", real]
    injection = {"NVTX_INJECTION64_PATH": str(injected_library(build))}
    expected = subprocess.check_output(command, env=os.environ | injection, text=True, timeout=300)
    assert len(expected.splitlines()) == 9
    assert simulate(build, *command, **injection).stdout == expected
