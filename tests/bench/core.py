"""`inquest core` against `eu-stack -i -s`, on the kernel's cores of Python's debug build."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import BUILD, US, Result, Run, medians, print_results, print_speedups, take_turns

ROUNDS = 11
# Zeroed blocks from calloc are mapped but untouched, so the large core is a sparse file.
SCRIPT = """
import ctypes, sys, threading, time
blocks = [bytes(1 << 20) for _ in range(int(sys.argv[1]))]
ready = threading.Barrier(8)
def rest():
    ready.wait()
    threading.Event().wait()
for _ in range(7):
    threading.Thread(target=rest).start()
ready.wait()
time.sleep(0.5)  # so that both cores have the same stacks
ctypes.string_at(8)
"""


def make_core(directory, mebibytes):
    subprocess.run(["python3-dbg", "-c", SCRIPT, str(mebibytes)], cwd=directory,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    cores = list(Path(directory).iterdir())
    if not cores:
        sys.exit("no core was written: kernel.core_pattern must be a plain file name")
    return cores[0]


def measure(contender):
    name, core = contender
    run = Run([BUILD / "bin/inquest", "core", core] if name == US
              else [*name.split(), f"--core={core}"])
    run.require("ceval.c" in dict(run.positions()), "gave no lines of the interpreter")
    return run.ms_since("start")


with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
    cores = [make_core(small, 0), make_core(large, 4096)]
    names = [US, "eu-stack -i -s"]
    times = medians(take_turns([(name, core) for core in cores for name in names], ROUNDS, measure))
    results = {f"a core of {core.stat().st_size / 1e6:,.0f} MB":
               {name: Result(times[name, core]) for name in names} for core in cores}
print_results(results)
print_speedups(results)
