"""heap.py BUILD [quick]: the time and memory that heap=yes takes, and the pause of `inquest heap`.

A quick run leaves out ten million objects.
"""

import json
import resource
import shlex
import statistics
import sys

from contest import BUILD, PROGRAMS, Run, print_table

MILLION = 1000000
INQUEST = BUILD / "bin/inquest"
ROUNDS = {MILLION: 5} if sys.argv[2:] == ["quick"] else {MILLION: 5, 10 * MILLION: 3}
OTHER_SHAPES = [("A list in random order", "list", MILLION),
                ("An array of pointers", "array", MILLION),
                ("Leaked rings", "leaked", MILLION),
                ("Buffers of 64 KiB", "buffers", 16000)]


def crash(count, shape, mode, heap="yes"):
    run = Run([INQUEST, "run", "--format=json", "--deadline=300s", f"--heap={heap}",
               PROGRAMS / "tangle", count, shape], mode)
    if heap == "yes":
        [report] = [json.loads(line) for line in run.output.split("\n") if line.startswith("{")]
        summary = report["heap"]["summary"]
        lost = summary["unreachable"]["objects"]
        run.require(summary["objects"] == count
                    and (lost > count * 0.99 if shape == "leaked" else lost == 0),
                    "got the graph wrong")
    return run


def cpu_so_far():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(count, shape):
    before = cpu_so_far()
    run = crash(count, shape, "time")
    return run.ms_since("fault") / 1e3, cpu_so_far() - before - run.marks["cpu"] / 1e6


def medians_of(rounds, measure, *arguments):
    columns = zip(*(measure(*arguments) for _ in range(rounds)))
    return [f"{statistics.median(column):.2f} s" for column in columns]


def crash_row(name, shape, count, rounds):
    mb = crash(count, shape, "memory").mb - crash(count, shape, "memory", heap="no").mb
    return [name, f"{count:,}", *medians_of(rounds, seconds, count, shape), f"{mb:.0f} MB"]


def pause(count, wrapper):
    command = shlex.join(map(str, [*wrapper, INQUEST, "heap"]))
    run = Run([INQUEST, "run", PROGRAMS / "tangle", count, "tangle", command])
    run.require(f"Heap: {count} objects" in run.output, "got the graph wrong")
    return run.marks["pause"] / 1e9, run.marks["total"] / 1e9


print_table(["Shape", "Objects", "Time", "CPU time", "Memory"],
            [crash_row("A tangle", "tangle", count, rounds) for count, rounds in ROUNDS.items()]
            + [crash_row(*shape, rounds=3) for shape in OTHER_SHAPES])
print_table(["`inquest heap`", "Objects", "Pause", "Time"],
            [[way, f"{count:,}", *medians_of(rounds, pause, count, wrapper)]
             for way, wrapper in (("Traced", []), ("By the hook", [BUILD / "obj/without_ptrace"]))
             for count, rounds in ROUNDS.items()])
