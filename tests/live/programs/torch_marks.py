"""Prints the graph breaks of one function with whyidle's marks in it, and of one without."""

import contextlib

import whyidle

run = whyidle.profile().start()  # This loads the native code before torch is imported.

import torch  # noqa: E402
from torch._dynamo.testing import CompileCounter  # noqa: E402


def count_graphs(step, scope, decorate):
    @decorate
    def inner(x):
        return x.sin()

    def whole(x):
        with step(), scope("forward"):
            return inner(x).cos()

    def broken(x):
        with scope("forward"):
            x = inner(x)
            torch._dynamo.graph_break()
            return x.cos()

    torch._dynamo.reset()
    counter = CompileCounter()
    x = torch.ones(3)
    for function in (whole, broken):
        compiled = torch.compile(function, backend=counter, fullgraph=function is whole)
        for _ in range(2):
            with step():
                assert torch.equal(compiled(x), x.sin().cos())
    return counter.frame_count, counter.op_count


print(*count_graphs(whyidle.step, whyidle.scope, whyidle.scope("inner")))
print(*count_graphs(contextlib.nullcontext, contextlib.nullcontext, lambda function: function))
run.stop()
