"""heap.py BUILD: the time and memory that heap=yes takes, at one and at ten million objects."""

import json
import resource
import statistics

from contest import BUILD, PROGRAMS, Run, print_table

MILLION = 1000000


def crash(count, mode, heap="yes"):
    run = Run([BUILD / "bin/inquest", "run", "--format=json", "--deadline=300s", f"--heap={heap}",
               PROGRAMS / "tangle", count], mode)
    if heap == "yes":
        [report] = [json.loads(line) for line in run.output.split("\n") if line.startswith("{")]
        summary = report["heap"]["summary"]
        run.require(summary["objects"] == count and summary["unreachable"]["objects"] == 0,
                    "got the graph wrong")
    return run


def cpu_so_far():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(count):
    before = cpu_so_far()
    run = crash(count, "time")
    return run.ms_since("fault") / 1e3, cpu_so_far() - before - run.marks["cpu"] / 1e6


def measure(count, rounds):
    elapsed, cpu = map(statistics.median, zip(*(seconds(count) for _ in range(rounds))))
    return elapsed, cpu, crash(count, "memory").mb - crash(count, "memory", heap="no").mb


results = {1: measure(MILLION, 5), 10: measure(10 * MILLION, 1)}
print_table(["Objects", "Time", "CPU time", "Memory", "Bytes an object"],
            [[f"{millions} million", f"{elapsed:.2f} s", f"{cpu:.2f} s", f"{mb:.0f} MB",
              f"{mb / millions:.0f}"]
             for millions, (elapsed, cpu, mb) in results.items()])
