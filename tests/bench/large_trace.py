"""Writes a PyTorch trace of any size, about as fast as the disk takes it.

Every time and id is the step's number followed by fixed digits, so one step's text serves for all.
"""

import json

STEP_US = 100_000
LOADER_US = 30_000
KERNELS = 300
FIRST_STEP = 17_000_000_000  # Its times are in 2023.
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float> >(int)"
SHAPES = {"Input Dims": [[64, 256, 56, 56], [256]], "Input type": ["float", "float"]}
LAUNCH = {"device": 0, "context": 1, "stream": 7, "registers per thread": 32, "shared memory": 0}
LAUNCH |= {"grid": [392, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 50}


def event(category, name, start_us, duration_us, **args):
    place = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 4242, "tid": 4242}
    times = {"ts": f"<@{start_us:05}.125>", "dur": duration_us}
    return {"ph": "X", "cat": category, "name": name, **place, **times, "args": args}


def step_texts():
    """As PyTorch groups them: the host's operators, and later the calls with their kernels."""
    host = [event("user_annotation", "ProfilerStep#@", 0, STEP_US)]
    host.append(event("user_annotation", LOADER, 0, LOADER_US))
    work = []
    kernel_us = (STEP_US - LOADER_US) // KERNELS
    for number in range(KERNELS):
        at, link = LOADER_US + number * 50, f"<@{number:03}>"
        start = LOADER_US + 20 + number * kernel_us
        host.append(event("cpu_op", f"aten::op{number % 40}", at, 30, **SHAPES))
        name = KERNEL.format(number % 40)
        work.append(event("kernel", name, start, kernel_us, **LAUNCH, correlation=link))
        work.append(event("cuda_runtime", "cudaLaunchKernel", at + 10, 6, correlation=link))
        for phase, end in zip("fs", work[-2:]):
            place = {key: end[key] for key in ("pid", "tid", "ts")}
            work.append({"ph": phase, "id": link, **place, "cat": "ac2g", "name": "ac2g"})
    texts = ["".join(json.dumps(each) + ",\n" for each in part) for part in (host, work)]
    return [text.replace('"<', "").replace('>"', "").encode() for text in texts]


def write_large_trace(path, size):
    """Of about `size` bytes. Returns its steps and its events."""
    texts = step_texts()
    steps = size // sum(len(text.replace(b"@", b"%d" % FIRST_STEP)) for text in texts)
    with path.open("wb") as file:
        file.write(b'{"schemaVersion": 1, "traceEvents": [\n')
        for pieces in (text.split(b"@") for text in texts):
            for step in range(FIRST_STEP, FIRST_STEP + steps):
                file.write((b"%d" % step).join(pieces))
        file.write(b"{}]}\n")
    return steps, steps * sum(text.count(b"\n") for text in texts)
