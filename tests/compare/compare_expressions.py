"""Crashes generated faults in many builds, and counts the expressions that the reports name.

It prints each wrong answer with its source, and a table. It fails if there is a wrong one.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from generated_faults import LEVELS, NAMED, VERDICTS, WRONG, Build, has_right_status, judge
from tables import print_table

CLEAR, CLEAR_NAMED = "with one answer", "named of those"


def cause_of(fault, program, options):
    argv = [options.inquest, "run", "--format=json", "--deadline=100s", "--", program,
            str(fault.number)]
    outcome = subprocess.run(argv, capture_output=True, text=True)
    if not has_right_status(fault, outcome.returncode):
        sys.exit(f"{program.name} {fault.number} ended with status {outcome.returncode}")
    return json.JSONDecoder().raw_decode(outcome.stderr)[0]["cause"]


def describe(fault, cause):
    function = fault.source[:fault.source.index("static void run")]
    return (f"    {cause['summary']}\n    expression: {cause.get('expression')}\n"
            f"    expected:   {' or '.join(sorted(fault.expressions))}\n{function}")


def measure(build, directory, options):
    program, faults = build.make(options.seed, options.faults, directory, options.cpu)
    counts = Counter(faults=len(faults))
    for fault in faults:
        cause = cause_of(fault, program, options)
        verdict = judge(fault, cause)
        counts[verdict] += 1
        if not fault.is_ambiguous:
            counts.update({CLEAR: 1, CLEAR_NAMED: verdict == NAMED})
        if verdict == WRONG or (options.verbose and verdict != NAMED):
            print(f"{verdict}: {program.name} {fault.number} ({', '.join(fault.traits)})\n"
                  f"{describe(fault, cause)}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inquest")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="in each language")
    parser.add_argument("--builds", default="", help="a pattern, such as 'clang -O[02]'")
    parser.add_argument("--cpu", help="cross-compile for this one, which qemu runs")
    parser.add_argument("--keep", type=Path, help="a folder to leave the programs in")
    parser.add_argument("--verbose", action="store_true", help="print all that are not named")
    options = parser.parse_args()

    builds = itertools.starmap(Build, itertools.product(["c", "c++"], ["gcc", "clang"], LEVELS))
    with tempfile.TemporaryDirectory() as directory:
        rows = {str(build): measure(build, options.keep or Path(directory), options)
                for build in builds if re.search(options.builds, str(build))}
    rows["all"] = sum(rows.values(), Counter())
    print_table("build", ["faults", *VERDICTS, CLEAR, CLEAR_NAMED], rows)
    if wrong := rows["all"][WRONG]:
        sys.exit(f"\nSeed {options.seed}: {wrong} expressions are wrong.")


if __name__ == "__main__":
    main()
