"""Crashes the programs in programs/corpus, and checks how their bugs are grouped."""

import re
from dataclasses import dataclass

from .process import output_of, run
from .programs import PROGRAMS
from .report import Report

CORPUS = PROGRAMS / "corpus"
# No two crashes of a bug have the same data.
INPUTS = [("pear", 8192), ("tangerine", 20480)]


@dataclass(frozen=True)
class Bug:
    command: str  # the program's arguments, with {} for a word and {size} for a number
    kind: str
    culprit: str  # how the name of the function that text marks begins
    value: str = None  # the fingerprint, as basis names-1 had it: users hold those

    def arguments(self, word, size):
        return self.command.format(word, size=size, digit=size % 10).split()


def write_later_release(name, directory):
    """The same source, on other lines and in another folder."""
    (directory / name).write_text("// A later release.\n" * 17 + (CORPUS / name).read_text())
    return directory / name


def build_later_release(name, directory, *command):
    source = write_later_release(name, directory)
    output_of([*command, source, "-o", source.with_suffix("")], timeout=120)
    return source.with_suffix("")


def crash(inquest, argv, **arguments):
    """The report, and the frame that its text marks. The very first one needs no mark."""
    outcome = run(inquest.wrap(*argv, json_to="stdout", output_to="stdout", preset="friendly"),
                  **arguments)
    report = Report.only_one_in(outcome.stdout)
    assert outcome.status == -report.signal.number
    marked = (re.search(r"^> #\d+ +(.*)", outcome.stdout, re.MULTILINE) or
              re.search(r"^  #0 +(.*)", outcome.stdout, re.MULTILINE))
    return report, marked and marked[1]


def assert_grouped(inquest, bugs, *builds, **arguments):
    """Each build is the start of a command line."""
    bug_of_value = {}
    for bug in bugs:
        values = {bug.value} - {None}
        for build, data in zip(builds, INPUTS):
            report, marked = crash(inquest, [*build, *bug.arguments(*data)], **arguments)
            assert (report.cause.kind, report.fingerprint_basis) == (bug.kind, "names-2"), bug
            assert marked and marked.startswith(bug.culprit), bug
            values.add(report.fingerprint)
        assert len(values) == 1, f"{bug} has several fingerprints"
        assert bug_of_value.setdefault(values.pop(), bug) == bug
