"""systemd's SystemCallFilter= is in place before the hook loads, and kills on a call it lacks."""

import pytest

from harness import Report, run
from service import (REQUESTERS, assert_crash_is_placed, assert_every_stack,
                     assert_full_crash_report)
from unit import Unit

THREADS = 2
USUAL = "SystemCallFilter=@system-service"
FILTERS = {
    "system-service": [USUAL],
    "unprivileged": [USUAL, "SystemCallFilter=~@privileged @resources"],
    "no-network": [USUAL, "SystemCallFilter=~@network-io"],
}


@pytest.fixture(params=FILTERS)
def filter_name(request):
    return request.param


@pytest.fixture
def unit(inquest, filter_name):
    with Unit(inquest, f"threads={THREADS}", settings=FILTERS[filter_name]) as started:
        yield started


def test_healthy(unit):
    unit.end_unharmed()
    assert unit.journal() == "ready\n0 interruptions\n"


@pytest.mark.parametrize("way", REQUESTERS)
def test_dumped_from_outside(inquest, unit, way):
    """Only a tracer can read a filter, so from here a request cannot be known to be safe."""
    outcome = run([*REQUESTERS[way], inquest.command, "dump", "--format=json", "--deadline=100s",
                   unit.pid])
    unit.end_unharmed()
    if way == "asked" and outcome.status:
        assert (outcome.status, outcome.stdout) == (1, "")
        assert "seccomp" in outcome.stderr and "ptrace_scope" in outcome.stderr
    else:
        assert (outcome.status, outcome.stderr) == (0, "")
        assert_every_stack(Report.only_one_in(outcome.stdout), THREADS)


def test_dumped_from_inside(unit, filter_name):
    """The filter kills on ptrace, so the command has to look before it tries."""
    answer = unit.dump_from_inside()
    unit.end_unharmed()
    if filter_name == "no-network":
        assert answer.startswith("inquest: cannot dump") and "seccomp" in answer
    else:
        assert_every_stack(Report.only_one_in(answer), THREADS)


def test_crashed(unit, filter_name):
    outcome = unit.crash()
    assert_crash_is_placed(outcome)
    if filter_name != "no-network":
        assert_full_crash_report(outcome, THREADS)
