"""supervise.py BUILD TRACED_EVENTS [ROUNDS]: what a supervisor costs a healthy program.

Plain and supervised runs alternate, and each figure is a median.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

REQUESTS = 100_000


def time_events(start):
    lines = subprocess.check_output([*start, sys.argv[2]], text=True).splitlines()
    return {name: float(us) for name, us in (line.split("\t") for line in lines)}


def drive_redis(start):
    with tempfile.TemporaryDirectory() as directory:
        socket = f"{directory}/socket"
        # One binary is both the checker, which redis-tools has, and the server.
        server = Path(directory, "redis-server")
        server.symlink_to("/usr/bin/redis-check-rdb")
        with subprocess.Popen([*start, server, "--port", "0", "--unixsocket", socket, "--save", ""],
                              cwd=directory, stdout=subprocess.PIPE, text=True) as process:
            try:
                next(line for line in process.stdout if "ready to accept" in line.lower())
                table = subprocess.check_output(["redis-benchmark", "-s", socket, "-t", "set,get",
                                                 "-n", str(REQUESTS), "--csv"], text=True)
            finally:
                process.terminate()
                process.communicate()
    rows = (line.replace('"', "").split(",") for line in table.splitlines())
    return {f"Redis {row[0]}": float(row[1]) for row in rows if row[0] in ("SET", "GET")}


def compare(measure, supervisor, rounds):
    pairs = [(measure([]), measure(supervisor)) for _ in range(rounds)]
    for name in pairs[0][0]:
        yield name, *(statistics.median(pair[side][name] for pair in pairs) for side in (0, 1))


def main():
    supervisor = [Path(sys.argv[1]).resolve() / "bin/inquest", "run", "--supervise", "--"]
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 15
    print("| Each | Plain | Supervised | Added |\n|---|---|---|---|")
    for name, plain, under in compare(time_events, supervisor, rounds):
        print(f"| {name} | {plain:.1f} µs | {under:.1f} µs | {under - plain:.1f} µs |")
    print("\n| Requests a second | Plain | Supervised | Ratio |\n|---|---|---|---|")
    for name, plain, under in compare(drive_redis, supervisor, rounds):
        print(f"| {name} | {plain:,.0f} | {under:,.0f} | {under / plain:.3f} |")


if __name__ == "__main__":
    main()
