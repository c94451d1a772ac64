"""Imports PyTorch once, and forks a process for each rank of each case that it is given.

Each line of input holds a case and a folder, and is answered by the ranks' exit statuses.
"""

import gc
import json
import os
import sys
import warnings

import torch._dynamo

from .cases import Case
from .job import run_rank


def enter_rank(case, rank, folder):
    os.dup2(os.open(f"{folder}/output.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    case = case.on_rank(rank)
    os.environ.update(
        SIMGPU_KERNEL_US=str(case.kernel_us),
        SIMGPU_LINK_GB_PER_S=str(case.link_gb_per_s),
        SIMGPU_LOG=f"{folder}/device.tsv",
        WHYIDLE_OUTPUT=f"{folder}/run",
    )
    if case.ranks > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(case.ranks))
    run_rank(case, rank, folder)
    sys.exit()


def serve():
    warnings.simplefilter("ignore")
    torch._dynamo.config.recompile_limit = 100
    gc.freeze()  # Or each child would copy the heap in its first collection.
    for line in iter(sys.stdin.readline, ""):
        fields, folder = json.loads(line)
        case = Case(**fields)
        children = [os.fork() or enter_rank(case, rank, folder) for rank in range(case.ranks)]
        print(json.dumps([os.waitpid(child, 0)[1] for child in children]), flush=True)
    os._exit(0)  # Libraries would report the frozen objects as leaks.


if __name__ == "__main__":
    serve()
