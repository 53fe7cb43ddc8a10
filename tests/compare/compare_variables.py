"""Stops real optimised programs at seeded instants, and compares their variables with gdb's.

It prints each value that differs and a table. It fails if one does, or if we have less than 95% of
those that gdb has.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import value_text
from compare_gdb import PATIENCE_SECONDS, debugger, instants
from differences import machine_frames
from tables import print_table
from variable_workloads import WORKLOADS

COLUMNS = ["variables", "gdb has", "we have too", "compared", "differ", "only we have",
           "stale in gdb"]
SHARE_WANTED = 0.95


def paired_frames(ours, theirs):
    """As far as the two stacks agree. gdb may hide the innermost inlined calls."""
    for our, their in zip(machine_frames(ours), machine_frames(theirs)):
        if our.address != their.address:
            return
        yield from zip(reversed(our.calls), reversed(their.calls))


def innermost(pairs):
    return dict(reversed(list(pairs)))


def compare_frame(ours, theirs, counts, remarks):
    texts = innermost((variable["name"], variable.get("value"))
                      for variable in reversed(ours.get("variables", [])))
    for name, their in innermost(theirs["variables"]).items():
        if their == {}:
            continue  # an empty struct, say: there is nothing to recover
        if name in theirs.get("stale", []):
            counts.update(["variables", "stale in gdb"])
            continue
        text = texts.get(name)
        our = value_text.parse(text) if text else None
        verdicts = list(value_text.verdicts(our, their))
        facts = {"variables": True, "gdb has": their is not None,
                 "we have too": their is not None and our is not None,
                 "compared": bool(verdicts), "differ": not all(verdicts),
                 "only we have": their is None and our is not None,
                 "missed": their is not None and our is None}
        for kind in filter(facts.get, facts):
            counts[kind] += 1
            if kind in ("differ", "missed", "only we have"):
                remarks[kind, f"{name} in {(ours.get('function') or '??')[:100]} "
                              f"+{ours.get('offset')}"] = (
                    f"\n    inquest: {text}\n    gdb:     {json.dumps(their)[:2000]}")


def dump(inquest, pid):
    return json.loads(subprocess.check_output([
        inquest, "dump", "--format=json", "--limit=none", "--variables=all", "--scripts=no",
        f"--deadline={PATIENCE_SECONDS}s", str(pid)]))


def rust_printers():
    sysroot = subprocess.check_output(["rustc", "--print=sysroot"], text=True).strip()
    return f"{sysroot}/lib/rustlib/etc"


def compare(inquest, name, seed, samples):
    """The counts, and {(kind, place): both values}."""
    counts, remarks = Counter(), {}
    chance = random.Random(f"{seed} {name}")
    with tempfile.TemporaryDirectory() as directory, \
            debugger("gdb_values.py", RUST_PRINTERS=rust_printers()) as gdb_stacks, \
            contextlib.closing(instants(name, Path(directory), chance, WORKLOADS)) as stopped:
        for _, pid in zip(range(samples), stopped):
            report, stacks = dump(inquest, pid), gdb_stacks(pid)
            for thread in report["threads"]:
                for pair in paired_frames(thread.get("frames", []), stacks[str(thread["tid"])]):
                    compare_frame(*pair, counts, remarks)
    return counts, remarks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inquest", type=os.path.abspath)
    parser.add_argument("programs", nargs="*", help="among: " + " ".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=40, help="for each program")
    parser.add_argument("--verbose", action="store_true", help="also what only one side has")
    options = parser.parse_intermixed_args()
    if unknown := set(options.programs) - set(WORKLOADS):
        parser.error(f"no workload is called {unknown.pop()}")

    rows = {}
    for name in options.programs or WORKLOADS:
        rows[name], remarks = compare(options.inquest, name, options.seed, options.samples)
        for (kind, place), values in sorted(remarks.items()):
            if kind == "differ" or options.verbose:
                print(f"{name}: {kind}: {place}{values}", flush=True)
    total = rows["all"] = sum(rows.values(), Counter())
    print_table("program", COLUMNS, rows)
    if total["differ"] or total["we have too"] < SHARE_WANTED * total["gdb has"]:
        sys.exit(f"\nSeed {options.seed}: {total['differ']} values differ, and we lack "
                 f"{total['missed']} of gdb's {total['gdb has']}.")


if __name__ == "__main__":
    main()
