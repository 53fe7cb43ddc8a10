"""ceph.py BUILD ROOT: looking up 40 addresses in the ceph-osd that is unpacked under ROOT.

The daemon is not run: each contender is given the same addresses, and is timed from start to exit.
The peers take seconds each, so the environment may give fewer ROUNDS, and name the PEERS to run.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import (BUILD, PROGRAMS, US, Result, Run, print_results, print_speedups,
                     take_turns)

ADDRESSES = 40
ROUNDS = int(os.environ.get("ROUNDS", 3))
# The tools differ on a few addresses, such as those of a function that many units define.
AGREEMENT = 0.8

ROOT = Path(sys.argv[2]).resolve()
DAEMON = ROOT / "usr/bin/ceph-osd"
DEBUG_FILES = ROOT / "usr/lib/debug"
INQUEST = BUILD / "bin/inquest"
CACHED = "Inquest with a cache"


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def spread_addresses(debug_file):
    """The middles of functions at even steps through the symbol table, in the order of address."""
    symbols = re.findall(r"^(\w+) (\w+) T ", output_of("nm", "-nS", debug_file), re.MULTILINE)
    chosen = (symbols[(2 * i + 1) * len(symbols) // (2 * ADDRESSES)] for i in range(ADDRESSES))
    return [hex(int(start, 16) + int(size, 16) // 2) for start, size in chosen]


def bare_report(build_id, addresses):
    frames = [{"address": address, "kind": "pc", "trust": "cfi", "image": 0, "offset": address}
              for address in addresses]
    return json.dumps({
        "inquest": "0", "schema": 1, "kind": "crash", "process": {"pid": 1, "name": DAEMON.name},
        "signal": {"number": 11, "name": "SIGSEGV"},
        "threads": [{"tid": 1, "crashed": True, "frames": frames}],
        "images": [{"path": str(DAEMON), "build_id": build_id, "base": "0x0"}],
    })


def commands_for(folder):
    build_id = re.search(r"Build ID: (\w+)", output_of("eu-readelf", "-n", DAEMON))[1]
    debug_file = DEBUG_FILES / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    addresses = spread_addresses(debug_file)
    report = folder / "report.json"
    report.write_text(bare_report(build_id, addresses))
    show = [INQUEST, "show", "--limit=none", report]
    cache = f"--cache={folder}/cache"
    index = Run([INQUEST, "index", cache, DAEMON], "memory", DEBUG_FILES)
    index.require(index.marks["status"] == 0, "failed")
    size = sum(path.stat().st_size for path in (folder / "cache").rglob("*"))
    print(f"`inquest index`: {Result(index.ms_since('start'), index.mb)}; "
          f"{size / 1e6:.0f} MB on disk, "
          f"for a debug file of {debug_file.stat().st_size / 1e6:.0f} MB\n")
    peers = {
        "llvm-symbolizer": ["llvm-symbolizer", f"--obj={debug_file}", *addresses],
        "eu-addr2line": ["eu-addr2line", "--pretty-print", "-ifC", "-e", DAEMON, *addresses],
        "backward-cpp": [PROGRAMS / "peer_backward", DAEMON, *addresses],
        "libbacktrace": [PROGRAMS / "peer_libbacktrace", DAEMON, *addresses],
    }
    chosen = os.environ.get("PEERS", "").split() or peers
    if unknown := set(chosen).difference(peers):
        sys.exit(f"PEERS: {', '.join(unknown)} is not one of {', '.join(peers)}")
    return {US: show, CACHED: [*show, cache], **{name: peers[name] for name in chosen}}


def check(runs):
    for run in runs[CACHED]:
        run.require(run.positions() == runs[US][0].positions(), "differs from the uncached output")
    judge = "eu-addr2line" if "eu-addr2line" in runs else list(runs)[-1]
    expected = set(runs[judge][0].positions())
    for run in (run for its_runs in runs.values() for run in its_runs):
        run.require(run.marks["status"] == 0, "failed")
        agreed = len(expected.intersection(run.positions()))
        run.require(agreed >= AGREEMENT * max(len(expected), ADDRESSES),
                    f"shows only {agreed} of {judge}'s {len(expected)} lines")


def main(folder):
    commands = commands_for(folder)
    # Memory is measured under ptrace, which slows a process at each signal that it takes.
    mb = {name: Run(command, "memory", DEBUG_FILES).mb for name, command in commands.items()}
    runs = take_turns(commands, ROUNDS, lambda name: Run(commands[name], "time", DEBUG_FILES))
    check(runs)
    row = {name: Result(statistics.median(run.ms_since("start") for run in its_runs), mb[name])
           for name, its_runs in runs.items()}
    case = "40 addresses in ceph-osd"
    print_results({case: row})
    cached = row.pop(CACHED)
    print_speedups({case: row, "the same with a cache": {**row, US: cached}})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
