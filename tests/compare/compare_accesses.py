"""Turns sampled accesses of real programs into faults, and has gdb judge the expressions named.

It prints each wrong answer and two tables. It fails if there is a wrong one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import workloads
from tables import print_table

HERE = Path(__file__).parent
NAMED, UNJUDGED, ABSENT, WRONG = VERDICTS = "named", "not judged", "absent", "wrong"

# gdb follows one thread.
PYTHON = workloads.PYTHON.replace("threading.Thread(target=squeeze, daemon=True).start()", "")
CONTAINERS = """
#include <algorithm>
#include <deque>
#include <fstream>
#include <list>
#include <map>
#include <regex>
#include <unordered_map>
int main(int, char **argv)
{
    std::ifstream file(argv[1]);
    for (std::string word; file >> word;) {
        std::regex rule("(\\\\w+)(ing|ed|[a-f]{2,})?|" + std::to_string(word.size()));
        std::map<std::string, std::list<int>> places;
        std::unordered_map<std::string, int> counts;
        std::deque<std::string> words;
        for (int i = 0; i < 20 && file >> word; i++) {
            words.push_back(std::regex_replace(word, rule, "$2$1"));
            places[word].push_back(counts[word]++);
        }
        std::stable_sort(words.begin(), words.end());
    }
}
"""


def file_of_gcc(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


def link_with(linker):
    return lambda directory: [linker, "-shared", "--gc-sections", "--eh-frame-hdr", "-o", "linked",
                              "--whole-archive", file_of_gcc("libstdc++.a")]


def containers_by(compiler):
    def command(directory):
        subprocess.run([compiler, "-O2", "-g", "-xc++", "-", "-o", directory / "containers"],
                       input=CONTAINERS, text=True, check=True)
        return [directory / "containers", workloads.prose(directory)]
    return command


PROGRAMS = {
    "python3": lambda directory: ["/usr/bin/python3", "-c", PYTHON],
    "perl": lambda directory: workloads.perl(directory)[0],
    "ld": link_with("ld.bfd"),
    "gold": link_with("ld.gold"),
    "containers-gcc": containers_by("g++"),
    "containers-clang": containers_by("clang++"),
}


def samples_of(name, directory, options):
    helper, report, samples = (directory / file for file in ("copy.so", "report", "samples"))
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,-z,now",
                    HERE / "crash_a_copy.c", "-o", helper], check=True)
    job = {"seed": f"{options.seed} {name}", "count": options.samples, "report": str(report),
           "samples": str(samples),
           "environment": f"LD_PRELOAD={options.hook.resolve()}:{helper} "
                          f"INQUEST=format=json,deadline=100s,output-to={report}"}
    gdb = subprocess.run(["gdb", "-nx", "-batch", "-x", HERE.resolve() / "gdb_accesses.py",
                          "--args", *PROGRAMS[name](directory)], cwd=directory, text=True,
                         env={**os.environ, "JOB": json.dumps(job), "DEBUGINFOD_URLS": ""},
                         stdin=subprocess.DEVNULL, capture_output=True)
    lines = samples.read_text().splitlines()
    if len(lines) < options.samples:
        sys.exit(f"gdb stopped after {len(lines)} samples of {name}:\n{gdb.stderr[-2000:]}")
    return map(json.loads, lines)


def judge(sample):
    if "expression" not in sample["cause"]:
        return ABSENT
    if sample["is_scalar_local"]:
        return WRONG
    if sample["is_accessed"]:
        return NAMED
    # In `*p++` the pointer may have moved on already.
    is_advanced = sample["is_just_before"] and sample["cause"]["expression"].startswith("*")
    return WRONG if sample["is_evaluated"] and not is_advanced else UNJUDGED


def measure(name, options, kinds):
    """Gives the counts of the accesses that stand in a source, and adds all to `kinds`."""
    counts = Counter()
    with tempfile.TemporaryDirectory() as directory:
        for sample in samples_of(name, Path(directory), options):
            verdict = judge(sample)
            kinds[sample["kind"]].update(["accesses", verdict])
            if sample["kind"].endswith("source"):
                counts.update(["accesses", verdict])
            if verdict == WRONG or options.verbose:
                print(f"{verdict}: {name}, {sample['kind']}: {sample['cause']['summary']}\n"
                      f"    {sample['place']}\n    {sample['pc']}: {sample['instruction']}",
                      flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hook", type=Path)
    parser.add_argument("programs", nargs="*", help="among: " + " ".join(PROGRAMS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=40, help="for each program")
    parser.add_argument("--verbose", action="store_true", help="print every sample")
    options = parser.parse_intermixed_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no program is called {unknown.pop()}")

    kinds = defaultdict(Counter)
    programs = {name: measure(name, options, kinds) for name in options.programs or PROGRAMS}
    for heading, rows in ("in the source of", programs), ("kind", kinds):
        rows["all"] = sum(rows.values(), Counter())
        print_table(heading, ["accesses", *VERDICTS], rows)
    if wrong := kinds["all"][WRONG]:
        sys.exit(f"\nSeed {options.seed}: {wrong} expressions are wrong.")


if __name__ == "__main__":
    main()
