"""Real OOM kills under `inquest run --supervise`, with no privileges and under Yama."""

from signal import SIGKILL

import pytest

from harness import Process, Report, run, wait_until
from service import AS_NOBODY, PROGRAM

LIMIT = 64 << 20
HOG = [PROGRAM, "threads=8", "objects=100000000"]


@pytest.fixture
def confined(cgroup, inquest):
    cgroup.write("memory.max", LIMIT)

    def command(*argv):
        return [*cgroup.entrance, *AS_NOBODY,
                *inquest.wrap(*argv, supervise="yes", format="json", deadline="100s")]
    return command


def assert_out_of_memory(report):
    assert (report.cause.kind, report.signal.name) == ("out-of-memory", "SIGKILL")
    assert "limit of 64 MiB" in report.cause.summary
    assert report.memory.limit == LIMIT
    assert LIMIT * 0.9 < report.memory.used <= LIMIT
    assert LIMIT * 0.6 < report.memory.process < LIMIT
    assert report.crashed.passes_through("link_objects", "main")
    assert len(report.threads_in("idle")) == 8


def test_oom_kill_of_the_program(confined, cgroup):
    assert_out_of_memory(run(confined(*HOG), timeout=300).died_of(SIGKILL))
    assert cgroup.oom_kills == 1


def test_oom_kills_of_descendants_and_then_another_kill(confined, cgroup):
    outcome = run(confined("sh", "-c", '"$@"; "$@"; kill -KILL $$', "sh", *HOG), timeout=300)
    assert outcome.status == -SIGKILL
    reports = sorted(Report.all_in(outcome.stderr), key=lambda report: report.timestamp)
    assert [report.cause.kind for report in reports] == ["out-of-memory"] * 2 + ["killed"]
    assert_out_of_memory(reports[0])
    assert cgroup.oom_kills == 2


def test_oom_kill_of_the_whole_group(confined, cgroup):
    """The supervisor goes too. It must hold nothing back."""
    cgroup.write("memory.oom.group", 1)
    outcome = run(confined(*HOG), timeout=300)
    assert (outcome.status, outcome.stderr) == (-SIGKILL, "")
    wait_until(lambda: cgroup.count("cgroup.events", "populated") == 0)


def test_oom_kill_of_a_group_that_spares_the_supervisor(confined, cgroup):
    cgroup.write("memory.oom.group", 1)
    argv = ["choom", "-n", "-1000", "--", *confined("choom", "-n", "0", "--", *HOG)]
    with Process(argv, timeout=300) as process:
        assert_out_of_memory(process.finish().died_of(SIGKILL))
