"""gdb stops at the fault and prints the stacks. The same process then goes on into the hook."""

import json
import re
import shlex
from pathlib import Path

import pytest

from harness import PROGRAMS, run


@pytest.mark.parametrize("steps, signal_name", [
    ("with_workers=2 in_qsort at_depth=3 inlined_write", "SIGSEGV"),
    ("with_loader_lock in_signal_handler noreturn_call", "SIGSEGV"),
    ("with_masked_workers=1 double_free", "SIGABRT"),
])
def test_stacks_match(inquest, crasher, steps, signal_name):
    wrapper = shlex.join(inquest.preload())
    outcome = run(["gdb", "-nx", "-batch", "-ex", f"set exec-wrapper {wrapper}",
                   "-x", PROGRAMS / "gdb_stacks.py", "--args", crasher, *steps.split()])
    if "ptrace: Operation not permitted" in outcome.stderr:
        pytest.skip("gdb may not use ptrace here")
    assert f"terminated with signal {signal_name}" in outcome.stdout
    stacks = json.loads(re.search(r"^stacks (.*)", outcome.stdout, re.MULTILINE)[1])

    assert {str(thread.tid) for thread in outcome.report.threads} == set(stacks)
    for thread in outcome.report.threads:
        theirs = without_guessed_jumps(stacks[str(thread.tid)], thread)
        assert ([frame.address for frame in thread.frames if not frame.inlined]
                == [frame["address"] for frame in theirs if not frame["inlined"]])
        # Only in our own source: libc's functions have aliases, and each tool picks its own.
        expected = [(frame["function"], (Path(frame["file"]), frame["line"]))
                    for frame in theirs if is_ours(frame["file"])]
        assert expected
        assert [(frame.function, frame.place)
                for frame in thread.frames if is_ours(frame.place[0])] == expected


def without_guessed_jumps(theirs, thread):
    """Where jumps form a loop, as in glibc 2.43's free(), we mark a gap and gdb picks a chain."""
    gaps = {frame.address for frame in thread.frames if frame.follows_gap}
    kept, in_gap, is_guess = [], False, False
    for frame in reversed(theirs):
        if not frame["inlined"]:
            is_guess = in_gap and frame["tail_call"]
            in_gap = is_guess or frame["address"] in gaps
        if not is_guess:
            kept.append(frame)
    return kept[::-1]


def is_ours(file):
    return file and Path(file).is_relative_to(PROGRAMS)
