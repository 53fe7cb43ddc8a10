"""For every N, the backtracer's Nth allocation fails during a real crash."""

import itertools
import re
import struct
from signal import SIGSEGV

import pytest

from harness import run

PLAN = struct.Struct("3Q")  # as in programs/failing_malloc.c
FOR_GOOD = 2**64 - 1
LAST_LINE = re.compile(r"\*\*\* inquest: (end of report|no backtrace).* \*\*\*")


def check_json(outcome):
    assert outcome.stderr.count("\n") == 1 and outcome.stderr.endswith("}\n")
    report = outcome.report
    assert report.signal["number"] == SIGSEGV
    return bool(report.incomplete)


def check_text(outcome):
    lines = outcome.stderr.splitlines()
    assert "crashed: SIGSEGV" in lines[0] and LAST_LINE.fullmatch(lines[-1])
    assert sum(line.startswith("*** inquest:") for line in lines) == 2
    return "memory" in outcome.stderr.replace("memory=yes", "") or "no backtrace" in lines[-1]


# Reading DWARF takes most of the time and is the same for both formats, so one sweep has it.
@pytest.mark.parametrize("format, lasting, symbolicate", [
    ("json", False, "full"), ("json", True, "fast"),
    ("text", False, "fast"), ("text", True, "fast"),
])
def test_every_allocation_may_fail(inquest, crasher, tmp_path, format, lasting, symbolicate):
    check = check_json if format == "json" else check_text
    # With no deadline to hide behind, a hang is the harness's timeout.
    argv = inquest.wrap(crasher, "with_workers=1", "null_write", format=format, deadline="none",
                        symbolicate=symbolicate,
                        backtracer=inquest.prefix / "obj/failing-backtracer")
    plan = tmp_path / "allocation-plan"
    degraded = 0
    for number in itertools.count(1):
        plan.write_bytes(PLAN.pack(number, FOR_GOOD if lasting else number, 0))
        outcome = run(argv, cwd=tmp_path)
        assert outcome.status == -SIGSEGV, number
        assert " was not used" not in outcome.stderr, "a sound file was blamed"
        is_degraded = check(outcome)
        if PLAN.unpack(plan.read_bytes())[2] < number:
            break
        degraded += is_degraded
    assert not is_degraded and "null_write" in outcome.stderr
    assert degraded > number / 4, "the failures did not reach the backtracer"
