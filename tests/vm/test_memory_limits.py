"""Near a real memory.max, whatever we do in the process's cgroup can wake the OOM killer."""

import os
import re

import pytest

from harness import Report, run
from service import (REQUESTERS, assert_crash_is_placed, assert_every_stack,
                     assert_full_crash_report)

OBJECTS = 1_000_000
AMPLE_KIB = 512 * 1024

with_and_without_threads = pytest.mark.parametrize("threads", [0, 200], ids="{}-threads".format)
either_victim = pytest.mark.parametrize("whole_group", [False, True], ids=["oom-one", "oom-group"])
both_ways = pytest.mark.parametrize("way", REQUESTERS)

# With much less than 1000 KiB, to start any program at all in the cgroup calls the OOM killer.
tight_places = pytest.mark.parametrize("place, spare_kib", [
    *(("outside", spare) for spare in (8000, 3000, 1500, 600, 100)),
    *(("inside", spare) for spare in (8000, 3000, 1500, 1000))])


@pytest.fixture
def confined(service, cgroup, inquest):
    """The service is the biggest process in its cgroup, and so the OOM killer's choice."""
    def start(spare_kib, *steps, whole_group=False):
        process = service("mebibytes=16", *steps, through=cgroup.entrance)
        cgroup.leave(spare_kib, whole_group)
        forget_pages_of(inquest.backtracer)
        return process
    return start


def forget_pages_of(path):
    """As at a machine's first crash: to read the file is then charged to the cgroup."""
    with open(path) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def requester(cgroup, place, way):
    return [*(cgroup.entrance if place == "inside" else []), *REQUESTERS[way]]


def ask(process, through, subcommand, *flags):
    return run([*through, process.inquest.command, subcommand, "--deadline=100s", *flags,
                process.pid])


def assert_refused_for_memory(outcome):
    assert (outcome.status, outcome.stdout) == (1, "")
    assert re.fullmatch(r"inquest: cannot .*memory.*", outcome.stderr, re.DOTALL)


def objects_counted(outcome):
    assert (outcome.status, outcome.stderr) == (0, "")
    return int(re.search(r"([\d,]+) objects", outcome.stdout)[1].replace(",", ""))


@either_victim
@with_and_without_threads
@pytest.mark.parametrize("spare_kib", [8000, 4000, 3000, 2400, 2000, 1600, 1300, 1000, 600, 300,
                                       100])
def test_crash_dies_of_its_own_signal(confined, cgroup, spare_kib, threads, whole_group):
    outcome = confined(spare_kib, f"threads={threads}", whole_group=whole_group).crash()
    assert cgroup.oom_kills == 0
    assert_crash_is_placed(outcome)
    assert "deadline" not in "".join(outcome.report.notes_with("no-backtracer"))  # it thrashed


@with_and_without_threads
def test_crash_with_8_mib_has_every_stack(confined, threads):
    """Only libc's lines, which are compressed, need more."""
    outcome = confined(8000, f"threads={threads}").crash()
    assert_crash_is_placed(outcome)
    assert outcome.report.crashed.functions[:3] == ["write_to_null", "serve", "main"]
    assert len(outcome.report.threads_in("idle")) == threads


@with_and_without_threads
def test_crash_with_room_has_a_full_report(confined, threads):
    assert_full_crash_report(confined(64 * 1024, f"threads={threads}").crash(), threads)


@both_ways
@with_and_without_threads
@tight_places
def test_dump_never_kills(confined, cgroup, place, spare_kib, threads, way):
    process = confined(spare_kib, f"threads={threads}", whole_group=True)
    outcome = ask(process, requester(cgroup, place, way), "dump", "--format=json")
    assert cgroup.oom_kills == 0
    process.end_unharmed()
    if (place, way) == ("outside", "traced"):
        assert_every_stack(Report.only_one_in(outcome.stdout), threads)
    elif outcome.status == 0:
        report = Report.only_one_in(outcome.stdout)
        assert report.threads[0].frames
        assert report.notes if report.incomplete else len(report.threads_in("idle")) == threads
    else:
        assert_refused_for_memory(outcome)


@both_ways
@pytest.mark.parametrize("place", ["outside", "inside"])
def test_dump_with_room_is_answered(confined, cgroup, place, way):
    process = confined(64 * 1024, "threads=200")
    assert_every_stack(process.dump("--deadline=100s", through=requester(cgroup, place, way)), 200)
    process.end_unharmed()


@both_ways
@pytest.mark.parametrize("place, spare_kib", [
    ("outside", 40_000), ("outside", 8000), ("outside", 2000), ("outside", 100),
    ("inside", 40_000), ("inside", 8000), ("inside", 2000), ("inside", 1000)])
def test_heap_never_kills(confined, cgroup, place, spare_kib, way):
    process = confined(spare_kib, f"objects={OBJECTS}", whole_group=True)
    outcome = ask(process, requester(cgroup, place, way), "heap")
    assert cgroup.oom_kills == 0
    process.end_unharmed()
    if (place, way) == ("outside", "traced"):
        assert objects_counted(outcome) >= OBJECTS
    elif outcome.status == 0:
        assert re.search("^Note: .*memory", outcome.stdout, re.MULTILINE) or (
            objects_counted(outcome) >= OBJECTS)
    else:
        assert_refused_for_memory(outcome)


@both_ways
def test_heap_with_room_is_answered(confined, cgroup, way):
    process = confined(AMPLE_KIB, f"objects={OBJECTS}")
    assert objects_counted(ask(process, requester(cgroup, "inside", way), "heap")) >= OBJECTS
    process.end_unharmed()
