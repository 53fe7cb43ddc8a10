"""With transparent huge pages always on, one touched byte can make 2 MiB resident."""

import re
from pathlib import Path

import pytest

from harness import wait_until
from service import REQUESTERS, assert_every_stack, assert_full_crash_report

THREADS = 200

# With or without the hook, a stack of 8 MiB gets a huge page if its top happens to be aligned.
SMALL_STACKS = ["prlimit", f"--stack={1 << 20}"]


def anonymous_kib(process, label="Anonymous"):
    """The counters in /proc/PID/status lag behind."""
    text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{label}:\s+(\d+)", text, re.MULTILINE)[1])


def test_the_guest_hands_out_huge_pages(service):
    assert anonymous_kib(service("mebibytes=16"), "AnonHugePages") > 0


@pytest.mark.parametrize("way", REQUESTERS)
def test_dump_leaves_16_kib_a_thread(service, way):
    """That counts the two pages of its own stack that an idle thread has without the hook."""
    process = service(f"threads={THREADS}", through=SMALL_STACKS)
    assert_every_stack(process.dump(through=REQUESTERS[way]), THREADS)
    wait_until(lambda: not process.children())
    assert anonymous_kib(process) <= 16 * THREADS
    process.end_unharmed()


@pytest.mark.parametrize("spare_mib", [48, 96])
def test_crash_leaves_the_room_to_the_backtracer(service, cgroup, spare_mib):
    """Huge pages for the threads' signal stacks would take all of it."""
    process = service(f"threads={THREADS}", through=cgroup.entrance)
    cgroup.leave(spare_mib * 1024, kill_whole_group=True)
    assert_full_crash_report(process.crash(), THREADS)
    assert cgroup.oom_kills == 0
