"""Stops real programs at seeded instants, and compares `inquest dump` with gdb on each thread.

It prints each distinct disagreement and a table. It fails if a frame from unwind tables is wrong.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import differences
from tables import print_table
from workloads import WORKLOADS

PAUSE_SECONDS = (0.02, 0.3)
PATIENCE_SECONDS = 300
SILENT = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
COLUMNS = ["stacks", "frames", "identical", "same frames", *differences.KINDS]


@contextlib.contextmanager
def started(argv, **arguments):
    with subprocess.Popen(argv, **SILENT, **arguments) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def debugger(script="gdb_frames.py", **variables):
    """Gives a function from a process id to its stacks. One gdb reads the symbols only once."""
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE_SECONDS)
    environment = {**os.environ, "CHANNEL": str(theirs.fileno()), "DEBUGINFOD_URLS": "",
                   **variables}
    argv = ["gdb", "-nx", "-batch", "-x", Path(__file__).with_name(script)]
    with ours, started(argv, env=environment, pass_fds=[theirs.fileno()]):
        theirs.close()
        answers = ours.makefile()

        def stacks_of(pid):
            ours.sendall(b"%d\n" % pid)
            return json.loads(answers.readline() or sys.exit(f"gdb could not attach to {pid}"))
        yield stacks_of


def stop(process):
    """False if it has ended instead. The wait returns once every thread has stopped."""
    process.send_signal(signal.SIGSTOP)
    if process.returncode is not None:
        return False
    event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return event.si_code == os.CLD_STOPPED


def instants(name, directory, chance, workloads=WORKLOADS):
    """Yields the id of the workload's process, stopped. One that ends is started again."""
    commands = workloads[name](directory)
    while True:
        with contextlib.ExitStack() as stack:
            process, *_ = [stack.enter_context(started(argv, cwd=directory)) for argv in commands]
            while True:
                time.sleep(chance.uniform(*PAUSE_SECONDS))
                if not stop(process):
                    break
                yield process.pid
                process.send_signal(signal.SIGCONT)
            if process.wait() != 0:
                sys.exit(f"{name} ended with status {process.returncode}")


def dump(inquest, pid):
    argv = [inquest, "dump", "--format=json", "--limit=none", f"--deadline={PATIENCE_SECONDS}s",
            str(pid)]
    return json.loads(subprocess.check_output(argv))


def show(frames):
    def one(frame):
        place = differences.place(frame)
        return (frame.get("function") or "??")[:80] + (" at %s:%d" % place if place else "")
    return " < ".join(map(one, frames)) or "nothing"


def describe(difference, images):
    where = next((f" in {Path(images[frame['image']]['path']).name}+{frame['offset']}"
                  for frame in difference.ours if "image" in frame), "")
    return (f"{difference.kind}{where}\n"
            f"    inquest: {show(difference.ours)}\n    gdb:     {show(difference.theirs)}")


def count_sample(report, their_stacks, counts, descriptions):
    our_stacks = {str(thread["tid"]): thread.get("frames", []) for thread in report["threads"]}
    for tid in our_stacks.keys() | their_stacks.keys():
        ours = our_stacks.get(tid, [])
        found = list(differences.compare_stacks(ours, their_stacks.get(tid, []), report["images"]))
        kinds = {difference.kind for difference in found}
        counts.update(kinds)
        counts.update({"stacks": 1, "frames": len(differences.machine_frames(ours)),
                       "identical": int(not kinds),
                       "same frames": int(kinds.isdisjoint(differences.OF_MACHINE_FRAMES))})
        descriptions.update(describe(difference, report["images"]) for difference in found)


def compare(name, options):
    counts, descriptions = Counter(), Counter()
    chance = random.Random(f"{options.seed} {name}")
    with tempfile.TemporaryDirectory() as directory, debugger() as gdb_stacks, \
            contextlib.closing(instants(name, Path(directory), chance)) as stopped:
        for _, pid in zip(range(options.samples), stopped):
            count_sample(dump(options.inquest, pid), gdb_stacks(pid), counts, descriptions)
    for description, times in sorted(descriptions.items()):
        print(f"{name}, {times} times: {description}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inquest")
    parser.add_argument("programs", nargs="*", help="among: " + " ".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=40, help="for each program")
    options = parser.parse_intermixed_args()
    if unknown := set(options.programs) - set(WORKLOADS):
        parser.error(f"no workload is called {unknown.pop()}")

    rows = {name: compare(name, options) for name in options.programs or WORKLOADS}
    rows["all"] = sum(rows.values(), Counter())
    print_table("program", COLUMNS, rows)
    if wrong := rows["all"][differences.WRONG]:
        sys.exit(f"\nSeed {options.seed}: {wrong} stacks have a wrong frame from unwind tables.")


if __name__ == "__main__":
    main()
