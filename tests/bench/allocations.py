"""allocations.py BUILD LOOP [ROUNDS]: what tracking allocations costs, beside heaptrack.

Plain, tracked and heaptrack runs alternate, and each figure is a median. heaptrack's CPU time
includes the processes that take in its trace.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REQUESTS = 100_000
OBJECTS = 2_000_000


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_loop(start, directory):
    began, used = time.monotonic(), children_cpu()
    subprocess.run([*start, Path(sys.argv[2]).resolve()], cwd=directory, check=True,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.monotonic() - began, children_cpu() - used


def drive_redis(start, directory, pipeline):
    socket = f"{directory}/socket"
    # One binary is both the checker and the server. It is copied, since heaptrack follows links.
    server = Path(directory, "redis-server")
    server.write_bytes(Path("/usr/bin/redis-check-rdb").read_bytes())
    server.chmod(0o755)
    with subprocess.Popen([*start, server, "--port", "0", "--unixsocket", socket, "--save", ""],
                          cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True) as process:
        try:
            next(line for line in process.stdout if "ready to accept" in line.lower())
            began = time.monotonic()
            subprocess.run(["redis-benchmark", "-s", socket, "-t", "set,get,lpush,lpop", "-q",
                            "-r", "100000", "-n", str(REQUESTS), "-P", str(pipeline)],
                           check=True, stdout=subprocess.DEVNULL)
            elapsed = time.monotonic() - began
        finally:
            subprocess.run(["redis-cli", "-s", socket, "shutdown", "nosave"])
            used = children_cpu()
            process.communicate()
    return elapsed, children_cpu() - used


def measure(workload, start):
    with tempfile.TemporaryDirectory() as directory:
        return workload(start, directory)


def main():
    os.environ.pop("DISPLAY", None)  # or heaptrack would open its viewer
    tracked = [Path(sys.argv[1]).resolve() / "bin/inquest", "run", "--track-allocations", "--"]
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 5
    workloads = {"C++ loop": run_loop,
                 "Redis": lambda *where: drive_redis(*where, pipeline=1),
                 "Redis, 16 requests at a time": lambda *where: drive_redis(*where, pipeline=16)}
    print("| Workload | Plain | Tracked | heaptrack | Share of heaptrack's slowdown |\n"
          "|---|---|---|---|---|")
    for name, workload in workloads.items():
        runs = [[measure(workload, start) for start in ([], tracked, ["heaptrack"])]
                for _ in range(rounds)]
        for column, clock in enumerate(["elapsed", "CPU"]):
            plain, ours, peer = (statistics.median(run[side][column] for run in runs)
                                 for side in range(3))
            print(f"| {name}, {clock} | {plain:.3f} s | {ours / plain:.2f}× | {peer / plain:.2f}× |"
                  f" {(ours - plain) / (peer - plain):.2f} |", flush=True)
    plain, ours = (int(subprocess.check_output([*start, sys.argv[2], str(OBJECTS)]))
                   for start in ([], tracked))
    print(f"\nresident bytes for each of {OBJECTS:,} live objects: {(ours - plain) / OBJECTS:.1f}")


if __name__ == "__main__":
    main()
