"""Fuzzes each reader in turn, or one: ./dev fuzz [SECONDS] [READER]

Each reader's corpus, and what is found, stay in the folder `fuzz` of the build.
"""

import argparse
import os
import resource
import subprocess
import sys
from pathlib import Path

from seeds import WRITERS

HERE = Path(__file__).parent
LIMITS = ["-max_len=24000", "-timeout=30", "-rss_limit_mb=2048", "-malloc_limit_mb=600"]
OUTPUT = ["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fuzz(reader, seconds, build):
    """Returns whether nothing was found."""
    corpus = build / "fuzz" / "corpus" / reader
    corpus.mkdir(parents=True, exist_ok=True)
    WRITERS[reader](corpus, build / "bin")
    command = [build / "fuzz" / "bin" / "fuzzer", corpus, *LIMITS, f"-max_total_time={seconds}"]
    command += [f"-artifact_prefix={build}/fuzz/{reader}-", *OUTPUT]
    if reader in ("trace", "report"):
        command.append(f"-dict={HERE / 'json.dict'}")
    variables = {
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        "ASAN_OPTIONS": "malloc_context_size=0",
    }
    before = cpu_seconds()
    status = subprocess.run(command, env=variables | dict(os.environ), check=False).returncode
    outcome = "see above" if status else "nothing found"
    print(f"{reader}: {outcome}, in {cpu_seconds() - before:.0f} s of CPU time", flush=True)
    return status == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=600)
    parser.add_argument("reader", choices=WRITERS, nargs="?")
    chosen = parser.parse_args()
    folder = Path(os.environ["WHYIDLE_BUILD_DIR"])
    readers = [chosen.reader] if chosen.reader else WRITERS
    outcomes = [fuzz(reader, chosen.seconds, folder) for reader in readers]
    sys.exit(0 if all(outcomes) else 1)
