"""`memory-alarm` before real OOM kills: its report is out first, and it causes none."""

from pathlib import Path
from signal import SIGKILL
from subprocess import PIPE

import pytest

from harness import Process, Report, wait_until
from harness.sandbox import under_filter
from service import AS_NOBODY, PROGRAM, Service

MIB = 1 << 20
LEAK = """
import sys, time
def leak(most, kept=[]):
    while len(kept) < most:
        kept.append(b"x" * (1 << 20))
        time.sleep(float(sys.argv[2]))
    print("ready", flush=True)
    sys.stdin.read()
leak(int(sys.argv[1]))
"""

either_victim = pytest.mark.parametrize("whole_group", [False, True], ids=["oom-one", "oom-group"])


@pytest.fixture
def start(inquest, cgroup):
    def start_in_cgroup(argv, mark, whole_group, through=(), **options):
        cgroup.write("memory.max", 192 * MIB)
        cgroup.write("memory.oom.group", int(whole_group))
        command = inquest.wrap(*argv, memory_alarm=mark, format="json", deadline="100s", **options)
        return Process([*cgroup.entrance, *AS_NOBODY, *through, *command], stdin=PIPE, timeout=300)
    return start_in_cgroup


@either_victim
@pytest.mark.parametrize("way", ["traced", "asked"])
def test_alarm_comes_before_the_kill(start, cgroup, whole_group, way):
    through = under_filter({"ptrace": "ERRNO(1)"}) if way == "asked" else ()
    with start(["python3", "-c", LEAK, 1000, 0.02], "70%", whole_group, through) as process:
        outcome = process.finish()
    assert outcome.status == -SIGKILL and cgroup.oom_kills >= 1
    report = outcome.report
    assert (report.kind, report.process.pid) == ("memory", process.pid)
    assert report.threads_in("leak"), report.notes
    assert report.memory.mark <= report.memory.used < report.memory.limit == 192 * MIB
    assert report.heap or "the heap is left out" in "".join(note.text for note in report.notes)


@either_victim
def test_alarm_under_a_supervisor(start, whole_group):
    with start(["python3", "-c", LEAK, 1000, 0.02], "70%", whole_group, supervise="yes") as process:
        outcome = process.finish()
    assert outcome.status == -SIGKILL
    alarm, *later = Report.all_in(outcome.stderr)
    assert alarm.kind == "memory" and alarm.threads_in("leak"), alarm.notes
    assert whole_group or [report.cause.kind for report in later] == ["out-of-memory"]


@either_victim
@pytest.mark.parametrize("spare_kib", [30000, 7000, 3000, 800])
def test_alarm_kills_nothing(inquest, cgroup, tmp_path, spare_kib, whole_group):
    log = tmp_path / "log"
    cgroup.write("memory.max", "2G")
    command = inquest.wrap(PROGRAM, "threads=50", "objects=500000", memory_alarm="40%",
                           json_to=log, deadline="100s")
    with Service(inquest, [*cgroup.entrance, *command], timeout=300) as process:
        process.wait_for_output()
        cgroup.write("memory.oom.group", int(whole_group))
        cgroup.write("memory.max", cgroup.read("memory.current") + spare_kib * 1024)
        wait_until(lambda: log.exists() and log.read_text().endswith("\n"))
        process.child.stdin.close()
        assert process.finish().status == 0
    assert cgroup.oom_kills == 0
    report = Report.only_one_in(log.read_text())
    assert report.notes or (report.heap and len(report.threads_in("idle")) == 50)
    assert report.threads_in("serve") or spare_kib < 7000


def test_alarm_ignores_cache_and_sees_a_parents_limit(inquest, cgroup, tmp_path):
    log, inner = tmp_path / "log", cgroup.path / "inner"
    cgroup.write("memory.max", 64 * MIB)
    cgroup.write("cgroup.subtree_control", "+memory")
    inner.mkdir()
    script = ("find /usr/lib -type f -size +1M | head -60 | xargs cat >/dev/null; "
              f"test -e {log} || {PROGRAM} mebibytes=44")
    command = inquest.wrap("sh", "-c", script, memory_alarm="60%", json_to=log, deadline="100s")
    Path("/proc/sys/vm/drop_caches").write_text("1")
    try:
        with Process(["sh", "-c", f'echo $$ >{inner}/cgroup.procs && exec "$@"', "sh", *command],
                     stdin=PIPE, timeout=300) as process:
            process.wait_for_output()
            wait_until(lambda: log.exists() and log.read_text().endswith("\n"))
            process.child.stdin.close()
            assert process.finish().status == 0
    finally:
        cgroup.write("cgroup.kill", 1)
        wait_until(lambda: cgroup.count("cgroup.events", "populated") == 0)
        inner.rmdir()
    report = Report.only_one_in(log.read_text())
    assert (report.process.name, report.memory.limit) == ("idle_service", 64 * MIB)
    assert report.memory.reclaimable > 4 * MIB and cgroup.oom_kills == 0
