"""`inquest core` against `eu-stack -i -s`, on the kernel's cores of Python's debug build."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import BUILD, US, Result, Run, medians, print_results, print_speedups, take_turns

ROUNDS = 7
# Zeroed blocks from calloc are mapped but untouched, so the large core is a sparse file.
SCRIPT = """
import ctypes, sys, threading
blocks = [bytes(1 << 20) for _ in range(int(sys.argv[1]))]
ready = threading.Barrier(8)
def rest():
    ready.wait()
    threading.Event().wait()
for _ in range(7):
    threading.Thread(target=rest).start()
ready.wait()
ctypes.string_at(8)
"""


def make_core(directory, mebibytes):
    subprocess.run(["python3-dbg", "-c", SCRIPT, str(mebibytes)], cwd=directory,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    cores = list(Path(directory).iterdir())
    if not cores:
        sys.exit("no core was written: kernel.core_pattern must be a plain file name")
    return cores[0]


def compare(mebibytes):
    with tempfile.TemporaryDirectory() as directory:
        core = make_core(directory, mebibytes)
        commands = {US: [BUILD / "bin/inquest", "core", core],
                    "eu-stack -i -s": ["eu-stack", "-i", "-s", f"--core={core}"]}

        def measure(name):
            run = Run(commands[name])
            run.require("ceval.c" in dict(run.positions()), "gave no lines of the interpreter")
            return run.ms_since("start")

        times = medians(take_turns(commands, ROUNDS, measure))
        return (f"a core of {core.stat().st_size / 1e6:,.0f} MB",
                {name: Result(ms) for name, ms in times.items()})


results = dict(compare(mebibytes) for mebibytes in (0, 4096))
print_results(results)
print_speedups(results)
