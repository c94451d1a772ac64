"""Turns a PyTorch profiler trace into a script for simgpu_player; player.cpp has the format.

It shares no code with the importer, against which the played run is compared.
"""

import gzip
import json
from decimal import Decimal

CALLS = {"cuda_runtime", "cuda_driver", "Runtime"}
KERNELS = {"kernel", "Kernel"}
MEMSETS = {"gpu_memset", "Memset"}
WORK = KERNELS | MEMSETS | {"gpu_memcpy", "Memcpy"}
# Old traces file these among the operators, which a live run does not see.
ANNOTATIONS = ("ProfilerStep#", "Optimizer.", "enumerate(DataLoader)#")
DELAYS = {
    "Lazy Function Loading": "function_load",
    "Runtime Triggered Module Loading": "function_load",
    "Command Buffer Full": "queue_full",
    "Activity Buffer Request": "buffer_request",
}


def read_events(path):
    with gzip.open(path) as file:
        trace = json.load(file, parse_float=Decimal)
    events = [event for event in trace["traceEvents"] if event.get("ph") == "X"]
    origin = min(event["ts"] for event in events)
    for event in events:
        event["start"] = int((event["ts"] - origin) * 1000)
        event["end"] = event["start"] + int(event["dur"] * 1000)
    return events


def work_kind(event):
    name = event["name"]
    if event["cat"] in KERNELS:
        return "kernel"
    if event["cat"] in MEMSETS:
        return "memset"
    if "HtoD" in name:
        return "h2d_pageable" if "Pageable" in name else "h2d_pinned"
    return {"DtoH": "d2h", "DtoD": "d2d", "PtoP": "peer"}[name.split()[1]]


def is_annotation(event):
    if event["cat"] == "Operator":
        return event["name"].startswith(ANNOTATIONS)
    return event["cat"] == "user_annotation"


def range_actions(events):
    """Pushes and pops, each thread's in an order that a stable sort by time keeps nested."""
    open_ranges = {}
    for event in sorted(filter(is_annotation, events), key=lambda e: (e["start"], -e["end"])):
        ends = open_ranges.setdefault(event["tid"], [])
        while ends and ends[-1] <= event["start"]:
            yield ends.pop(), event["tid"], "pop"
        ends.append(event["end"])
        yield event["start"], event["tid"], f"push {event['name']}"
    for thread, ends in open_ranges.items():
        for end in reversed(ends):
            yield end, thread, "pop"


def cupti_actions(events):
    calls = {event["args"]["correlation"]: event for event in events if event["cat"] in CALLS}
    for event in events:
        start, end, args = event["start"], event["end"], event.get("args", {})
        if event["cat"] in CALLS:
            yield end, event["tid"], f"call {start} {args['correlation']} {event['name']}"
        elif event["cat"] in WORK:
            # CUPTI sets a record aside in the launching thread's buffer, at the launch.
            launch = calls.get(args["correlation"], {"start": start, "tid": 0})
            numbers = [args["correlation"], args["device"], args["stream"], args.get("bytes", 0)]
            words = ["work", start, end, *numbers, work_kind(event), event["name"]]
            yield min(launch["start"], start), launch["tid"], " ".join(map(str, words))
        elif event["cat"] == "overhead":
            # The trace has lost the thread. It is the one whose call was held up.
            held = (c["tid"] for c in calls.values() if c["start"] <= start and end <= c["end"])
            yield end, next(held, 0), f"delay {start} {DELAYS[event['name']]}"


def write_script(trace, script):
    events = read_events(trace)
    actions = sorted([*range_actions(events), *cupti_actions(events)], key=lambda action: action[0])
    actions.append((max(event["end"] for event in events), 0, "end"))
    script.write_text("".join(f"{time} {thread} {verb}\n" for time, thread, verb in actions))
