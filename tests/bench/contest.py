"""What the comparisons with peers share: metered runs, turns, and Markdown tables."""

import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
PROGRAMS = BUILD / "obj/bench"
METER = PROGRAMS / "meter"
US = "Inquest"


@dataclass
class Result:
    ms: float
    mb: float = None

    def __str__(self):
        time = f"{self.ms:.{1 if self.ms < 100 else 0}f} ms"
        return time if self.mb is None else f"{time}, {self.mb:.{1 if self.mb < 100 else 0}f} MB"


class Run:
    """One command under the meter. With `debug_files`, that folder stands at /usr/lib/debug."""

    def __init__(self, command, mode="time", debug_files=None):
        self.command = [str(word) for word in (METER, mode, *command)]
        if debug_files:
            self.command[:0] = ["bwrap", "--dev-bind", "/", "/",
                                "--ro-bind", str(debug_files), "/usr/lib/debug"]
        # A file, because the reader of a pipe would compete for the CPUs.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            subprocess.run(self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                           env={"PATH": "/usr/bin:/bin"})
            output.seek(0)
            self.output = output.read()
        marks = re.findall(r"^@(\w+) (\d+)$", self.output, re.MULTILINE)
        self.marks = {name: int(number) for name, number in marks}
        self.require("exit" in self.marks, "could not be measured")

    def require(self, condition, complaint):
        if not condition:
            sys.exit(f"{self.output[-3000:]}\n{' '.join(self.command)}: {complaint}")

    def ms_since(self, mark):
        return (self.marks["exit"] - self.marks[mark]) / 1e6

    @property
    def mb(self):
        return self.marks["peak"] * 1024 / 1e6

    def positions(self):
        """Each (file name, line) that was printed, in any contender's notation."""
        found = re.findall(r'[/ "]([\w.+-]+)(?::|", line )([1-9]\d*)', "\n " + self.output)
        return [(name, int(line)) for name, line in found]


def take_turns(contenders, rounds, measure):
    """{contender: [measure(contender), ...]}. Each round starts with another contender."""
    samples = {contender: [] for contender in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for contender in order:
            samples[contender].append(measure(contender))
        order.append(order.pop(0))
    return samples


def medians(samples):
    return {contender: statistics.median(values) for contender, values in samples.items()}


def print_table(heading, rows):
    for cells in (heading, *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
        if cells is heading:
            print("|---" * len(heading) + "|")
    print()


def print_results(results):
    """`results` is {case: {contender: Result}}."""
    names = list(dict.fromkeys(name for row in results.values() for name in row))
    print_table(["Case", *names],
                [[case, *(row.get(name, "") for name in names)] for case, row in results.items()])


def print_speedups(rows):
    """`rows` is {case: {contender: Result}}."""
    def speedup(case, row):
        peer = min((name for name in row if name != US), key=lambda name: row[name].ms)
        return case, peer, f"{row[peer].ms / row[US].ms:.1f}x"

    print_table(["Case", "Fastest peer", "Its time over ours"],
                [speedup(case, row) for case, row in rows.items()])
