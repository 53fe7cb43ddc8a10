"""`inquest run --memory-alarm`, on a program's own size and on stand-ins for the cgroup files."""

import json
import os
import pty
import signal
import tempfile
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import Process, Report, output_of, run, wait_until

MIB = 1 << 20
UNDISTURBED = "0 signals, wait gives -1\n"


@pytest.fixture(scope="session")
def grower(compiler):
    return compiler.build("dump/grower.c", "-pthread")


@pytest.fixture
def place(shared_directory):
    """A directory that any user can write to."""
    directory = Path(tempfile.mkdtemp(dir=shared_directory))
    directory.chmod(0o777)
    return directory


def tell(process, line):
    process.child.stdin.write(f"{line}\n".encode())
    process.child.stdin.flush()
    process.wait_for_output(f"done {line}\n")


def end(process):
    process.child.stdin.close()
    outcome = process.finish()
    assert outcome.status == 7, outcome.stderr
    return outcome


def reports_in(log, count=1):
    wait_until(lambda: log.exists() and log.read_text().count("\n") >= count)
    reports = Report.all_in(log.read_text())
    assert [report.kind for report in reports] == ["memory"] * count
    return reports


def watcher_of(log):
    return int(output_of(["pgrep", "--full", "--newest", f"inquest run .*{log}"]))


def assert_has_stacks(report):
    assert report.threads_in("serve"), report.notes
    assert report.threads_in("serve")[0].passes_through("serve", "main"), report.notes
    assert report.threads_in("serve")[0].frame("serve").line


@pytest.mark.parametrize("way", ["traced", "asked", "supervised"])
def test_a_size_counts_the_programs_own_processes(inquest, grower, without_ptrace, place, way):
    log = place / "log"
    options = dict(supervise="yes") if way == "supervised" else {}
    argv = inquest.wrap(grower, memory_alarm="24M", json_to=log, **options)
    with Process([*(without_ptrace if way == "asked" else []), *argv], stdin=PIPE) as process:
        tell(process, "grow 8")
        assert not log.exists()
        tell(process, "grow 20")
        report, = reports_in(log)
        outcome = end(process)
    assert outcome.stdout.endswith(UNDISTURBED)
    assert f"pid {report.process.pid}," in outcome.stdout
    if way != "supervised":
        assert f"pid {process.pid}, parent {os.getpid()}\n" in outcome.stdout
    assert_has_stacks(report)
    assert len(report.threads_in("idle")) == 1
    assert report.memory.mark == 24 * MIB <= report.memory.used < 32 * MIB
    assert report.memory.of_processes and report.memory.process >= 23 * MIB
    assert report.heap.summary, report.notes
    assert f"*** inquest: grower (pid {report.process.pid}) memory alarm: " in outcome.stderr
    assert outcome.stderr.count("end of report") == 1


def test_the_largest_process_is_the_one(inquest, grower, place):
    log = place / "log"
    argv = inquest.wrap("sh", "-c", f"{grower}; exit $?", memory_alarm="40M", json_to=log)
    with Process(argv, stdin=PIPE) as process:
        for line in "grow 24", "fork", "grow 20":  # the pages that both have count once
            tell(process, line)
        report, = reports_in(log)
        end(process)
    assert report.memory.process >= 39 * MIB
    assert_has_stacks(report)
    assert not report.threads_in("become_master")


@pytest.mark.parametrize("supervise", ["no", "yes"])
def test_a_static_program(inquest, compiler, place, supervise):
    log, program = place / "log", compiler.build("dump/grower.c", "-pthread", "-static")
    argv = inquest.wrap(program, memory_alarm="8M", json_to=log, service="shop",
                        supervise=supervise)
    with Process(argv, stdin=PIPE) as process:
        tell(process, "grow 9")
        report, = reports_in(log)
        end(process)
    assert report.threads_in("idle"), report.notes
    if supervise == "no" or not report.notes_with("thread-not-stopped"):  # it may be running
        assert_has_stacks(report)
    assert report.service == "shop"
    assert "linked statically" in report.notes_with("heap-unknown")[0]


def test_a_process_that_forbids_dumps_gives_only_figures(inquest, grower, place):
    log = place / "log"
    with Process(inquest.wrap(grower, memory_alarm="8M", json_to=log, dump="no"),
                 stdin=PIPE) as process:
        tell(process, "grow 9")
        report, = reports_in(log)
        end(process)
    assert (report.threads, report.process.name, report.incomplete) == ([], "grower", True)
    assert "dump=no" in report.notes_with("step-failed")[0]


def test_the_program_outlives_the_watcher(inquest, grower, place):
    with Process(inquest.wrap(grower, memory_alarm="1G", json_to=place), stdin=PIPE) as process:
        process.wait_for_output()
        assert not process.children()
        os.kill(watcher_of(place), signal.SIGKILL)
        tell(process, "grow 1")
        assert end(process).stdout.endswith(UNDISTURBED)


def test_the_watcher_keeps_no_other_descriptor(inquest, place):
    reader, writer = os.pipe()
    argv = inquest.wrap("/usr/bin/python3", "-c", f"import os; os.close({writer}); input()",
                        memory_alarm="1G")
    with Process(argv, stdin=PIPE, pass_fds=[writer]), open(reader) as pipe:
        os.close(writer)
        assert pipe.read() == ""


@pytest.mark.parametrize("path", ["/dev/fd/7", "/proc/self/fd/1", "link"])
def test_a_destination_that_leads_through_a_descriptor(inquest, grower, place, path):
    log = place / "log"
    (place / "link").symlink_to("/dev/stdout")
    argv = inquest.wrap("sh", "-c", f"exec {grower} >&8", memory_alarm="8M", json_to=place / path)
    redirections = f"8>&1 {7 if path == '/dev/fd/7' else 1}>{log}"
    with Process(["sh", "-c", f'exec "$@" {redirections}', "sh", *argv], stdin=PIPE) as process:
        tell(process, "grow 9")
        reports_in(log)
        end(process)


def test_the_terminal_as_a_destination(inquest, grower, place):
    master, slave = pty.openpty()
    script = f'exec 9<>{os.ttyname(slave)}; stty tostop <&9; exec "$@"'
    argv = inquest.wrap(grower, memory_alarm="8M", output_to="/dev/tty", json_to=place / "log")
    with open(master, "rb", buffering=0) as screen, open(slave), \
            Process(["setsid", "--wait", "sh", "-c", script, "sh", *argv], stdin=PIPE) as process:
        tell(process, "grow 9")
        report, = reports_in(place / "log")
        assert not report.notes_with("output-failed")
        assert b"***" in screen.readline() + screen.readline()
        end(process)


def test_a_reload_signal_does_not_end_the_watcher(inquest, grower, place):
    log = place / "log"
    with Process(inquest.wrap(grower, memory_alarm="8M", json_to=log), stdin=PIPE) as process:
        process.wait_for_output()
        watcher = watcher_of(log)
        wait_until(lambda: Path(f"/proc/{watcher}/comm").read_text() == "inquest-alarm\n")
        for number in signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
            os.kill(watcher, number)
        tell(process, "grow 9")
        reports_in(log)
        end(process)


def test_a_size_with_nothing_to_measure_is_refused(public_inquest):
    outcome = run(["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/",
                   "--tmpfs", "/sys", *public_inquest.wrap("echo", "ran", memory_alarm="1G")])
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "nothing to measure" in outcome.stderr


class Groups:
    """Files in place of /sys/fs/cgroup. The sandbox's own group is at their root."""

    def __init__(self, directory, version=2):
        self.root = directory / "cgroup"
        self.version = version
        (self.root / "memory" if version == 1 else self.root).mkdir(parents=True)
        self.bwrap = ["--bind", self.root, "/sys/fs/cgroup", "--bind", directory, directory]

    def set(self, used, limit=1000, cache=0, slab=0):
        """In MiB."""
        if self.version == 2:
            files = {"memory.stat": f"inactive_file {cache * MIB}\nkernel {(slab + 1) * MIB}\n"
                                    f"slab_reclaimable {slab * MIB}",
                     "memory.max": limit * MIB if limit else "max", "memory.current": used * MIB}
        else:
            files = {"memory/memory.stat": f"total_inactive_file {cache * MIB}",
                     "memory/memory.limit_in_bytes": limit * MIB,
                     "memory/memory.usage_in_bytes": used * MIB}
        for name, content in files.items():
            (self.root / "new").write_text(f"{content}\n")
            (self.root / "new").rename(self.root / name)

    def wait_for_look(self):
        """Until the usage has been read twice: the first reading has then been acted on."""
        usage = self.root / ("memory/memory.usage_in_bytes", "memory.current")[self.version - 1]
        for _ in range(3):
            os.utime(usage, (1, 2))
            wait_until(lambda: usage.stat().st_atime > 2)


@pytest.fixture
def groups(place):
    memberships = Path("/proc/self/cgroup").read_text()
    return Groups(place, 1 if ":memory:" in memberships else 2)


def start(sandbox, inquest, groups, grower, log, mark="90%", through=()):
    argv = [*through, *inquest.wrap(grower, memory_alarm=mark, output_to=log, format="json")]
    process = sandbox.start(argv, rules={}, bwrap=groups.bwrap, stdin=PIPE)
    process.wait_for_output()
    return process


def test_cache_is_not_counted_and_it_rearms(sandbox, public_inquest, groups, grower, place):
    log = place / "log"
    groups.set(990, cache=500)
    with start(sandbox, public_inquest, groups, grower, log) as process:
        groups.wait_for_look()
        assert not log.exists()
        groups.set(990, cache=80)
        first, = reports_in(log)
        for cache in 100, 70:  # just under the mark, and over it again
            groups.set(990, cache=cache)
            groups.wait_for_look()
        groups.set(990, cache=500)
        groups.wait_for_look()
        groups.set(990, cache=50)
        _, second = reports_in(log, 2)
        assert end(process).stdout.endswith(UNDISTURBED)
    assert (first.memory.used, first.memory.reclaimable, first.memory.mark, first.memory.limit) == (
        910 * MIB, 80 * MIB, 900 * MIB, 1000 * MIB)
    assert second.memory.used == 940 * MIB
    assert_has_stacks(first)
    assert first.fingerprint == second.fingerprint and first.id != second.id

    def shown(*arguments):
        return output_of([public_inquest.command, *arguments, log])
    assert "memory alarm: 910 MiB of 1.0 GiB (91%) ***" in shown("show")
    assert Report.all_in(shown("show", "--format=json"))[0].memory == first.memory
    bug = json.loads(shown("triage", "--format=json"))
    assert (bug["count"], bug["cause"]["summary"]) == (2, "memory alarm")
    event = json.loads(shown("show", "--format=sentry").splitlines()[2])
    assert event["exception"]["values"][0]["type"] == "memory-alarm"
    assert event["contexts"]["memory"]["used"] == 910 * MIB
    assert '"eventName":"inquest.memory"' in shown("show", "--format=otlp")


@pytest.mark.parametrize("spare, has_stacks", [(5, True), (1, False)])
def test_what_does_not_fit_is_left_out(sandbox, public_inquest, groups, grower, place, spare,
                                       has_stacks):
    groups.set(10)
    with start(sandbox, public_inquest, groups, grower, place / "log") as process:
        groups.set(1000 - spare)
        report, = reports_in(place / "log")
        end(process)
    assert bool(report.threads_in("serve")) == has_stacks
    assert not report.heap and report.incomplete
    assert any("left out: there is too little memory" in text
               for text in report.notes_with("memory"))


def test_dentries_are_cache(sandbox, public_inquest, grower, place):
    groups = Groups(place)
    groups.set(10)
    with start(sandbox, public_inquest, groups, grower, place / "log") as process:
        groups.set(990, slab=60)
        report, = reports_in(place / "log")
        end(process)
    assert (report.memory.used, report.memory.reclaimable, report.memory.kernel) == (
        930 * MIB, 60 * MIB, MIB)


@pytest.mark.parametrize("limit", [0, 1000])
def test_a_shell_shares_a_cgroup_only_if_it_has_no_limit(public_inquest, groups, grower, place,
                                                         limit):
    groups.set(600, limit)
    procs = "/sys/fs/cgroup" + ("/memory" if groups.version == 1 else "") + "/cgroup.procs"
    argv = public_inquest.wrap(grower, memory_alarm="8M", json_to=place / "log")
    with Process(["bwrap", "--unshare-user", "--ro-bind", "/", "/", "--dev", "/dev", *groups.bwrap,
                  "sh", "-c", f'echo $$ >{procs}; "$@"; exit $?', "sh", *argv],
                 stdin=PIPE) as process:
        tell(process, "grow 9")
        report, = reports_in(place / "log")
        end(process)
    assert (report.memory.used == 600 * MIB) == bool(limit)


def test_as_pid_1(sandbox, public_inquest, groups, grower, place):
    groups.set(10)
    groups.bwrap += ["--unshare-pid", "--as-pid-1", "--proc", "/proc"]
    argv = public_inquest.wrap(grower, memory_alarm="500M", json_to=place / "log")
    with Process(["bwrap", "--unshare-user", "--ro-bind", "/", "/", "--dev", "/dev", *groups.bwrap,
                  *argv], stdin=PIPE) as process:
        process.wait_for_output()
        groups.set(600)
        report, = reports_in(place / "log")
        assert end(process).stdout.endswith(UNDISTURBED)
    assert report.process.pid == 1
    assert_has_stacks(report)


def test_a_percentage_of_no_limit_is_refused(sandbox, public_inquest, groups):
    outcome = sandbox.run(public_inquest.wrap("echo", "ran", memory_alarm="90%"),
                          bwrap=groups.bwrap)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "no memory limit" in outcome.stderr and "give a size" in outcome.stderr


def test_a_program_that_cannot_be_run_leaves_no_watcher(inquest):
    assert run(inquest.wrap("/no/such/program", memory_alarm="1G")).status == 127
