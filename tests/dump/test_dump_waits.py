"""Each thread's state, CPU time and what it is blocked on; and dumps of several processes."""

import fcntl
import json
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import Report, machine, output_of, run, wait_until
from harness.living import every_way, hooked_ways

POLL = machine.by_cpu(x86_64="poll", aarch64="ppoll")
WAITS = {
    "pipe": dict(call="read", kind="pipe"),
    "unix": dict(call="read", kind="socket", type="UNIX"),
    "eventfd": dict(call="read", kind="event", type="eventfd"),
    "fifo": dict(call="read", kind="pipe"),
    "terminal": dict(call="read", kind="terminal"),
    "open": dict(call="openat", kind="file", path="unopened"),
    "tcp": dict(call="accept", kind="socket", type="TCP"),
    "udp": dict(call="recvfrom", kind="socket", type="UDP"),
    "epoll": dict(call=machine.by_cpu(x86_64="epoll_wait", aarch64="epoll_pwait"),
                  kind="descriptors"),
    "poll": dict(call=POLL, kind="pipe"),
    "sleep": dict(call="clock_nanosleep", kind="sleep"),
    "raw": dict(call="ppoll", kind="sleep"),
    "child": dict(call="wait4", kind="child", process_name="offspring"),
    "join": dict(call="futex", kind="join"),
    "semaphore": dict(call="futex", kind="semaphore"),
    "barrier": dict(call="futex", kind="barrier"),
    "condition": dict(call="futex", kind="condition-variable", timed=True),
    "futex": dict(call="futex", kind=None, timed=True),
}


@pytest.fixture
def blocked(living, compiler, tmp_path):
    def start(*steps, cc=None, directory=tmp_path, **way):
        program = compiler.build("dump/blocked.c", "-pthread", cc=cc)
        return living(directory, *steps, program=program, **way)
    return start


def waits_in(report):
    return {thread.name: thread.blocked_on for thread in report.threads}


def assert_waits(report, names):
    waits = waits_in(report)
    assert {name: {key: getattr(waits[name], key, None) for key in WAITS[name]}
            for name in names} == {name: WAITS[name] for name in names}
    assert {thread.state for thread in report.threads} == {"sleeping"}


@every_way
@pytest.mark.sanitized
def test_what_each_thread_is_blocked_on(blocked, way, tmp_path):
    process = blocked(*WAITS, **way)
    for flags in [], ["--debug-dir="]:  # the second finds calls that the first has interrupted
        report = process.dump(*flags)
        assert_waits(report, WAITS)
        waits = waits_in(report)
        assert waits["fifo"].path == str(tmp_path / "fifo")
        assert waits["terminal"].path == os.readlink(f"/proc/{process.pid}/fd/"
                                                     f"{waits['terminal'].fd}")
        assert (waits["blocked"].fd, waits["join"].tid) == (0, process.pid)
        assert process.status("PPid", waits["child"].pid) == str(process.pid)
        assert not report.cause and not any(thread.waits_for for thread in report.threads)
        process.wait_for_states("S")


@pytest.mark.parametrize("how", ["sleep", "poll", "epoll", "condition", "any_child"])
def test_thread_that_takes_the_dump_signal(blocked, tmp_path, how):
    output = tmp_path / "dumps"
    process = blocked(f"main={how}", dump_signal="USR2", format="json", output_to=output)
    for count in 1, 2:
        process.wait_for_states("S")
        process.send(signal.SIGUSR2)
        wait_until(lambda: output.exists() and output.read_text().count("\n") == count)
        wait_until(lambda: len(process.children()) == (how == "any_child"))
    expected = WAITS[how.replace("any_", "")]
    for report in Report.all_in(output.read_text()):
        assert {key: getattr(report.threads[0].blocked_on, key) for key in expected} == expected


@every_way
def test_running_thread_and_cpu_time(blocked, way):
    process = blocked("spin", rests=False, **way)

    def used_ms():
        fields = Path(f"/proc/{process.pid}/task/{process.tids()[1]}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) * 10

    wait_until(lambda: used_ms() >= 50 and process.status("State") == "S")
    before = used_ms()
    main, spinner = process.dump("--symbolicate=off").threads
    assert before <= spinner.cpu_ms <= used_ms() + 30
    assert (main.state, spinner.state, spinner.blocked_on) == ("sleeping", "running", None)


@pytest.mark.skipif(os.getuid() != 0, reason="only root is answered")
def test_process_that_is_not_dumpable(blocked, public_inquest):
    names = ["pipe", "unix", "eventfd", "epoll", "sleep", "join", "condition"]
    process = blocked("undumpable", *names, directory="/", hook=public_inquest, asked=True,
                      user=dict(user=65534, group=65534, extra_groups=[]))
    assert_waits(process.dump(), names)


def test_deadlock_in_a_crash(blocked):
    process = blocked("inheriting", "left", "right", format="json", threads="all")
    process.send(signal.SIGABRT)
    outcome = process.finish()
    report = Report.only_one_in(outcome.stderr)
    assert outcome.status == -signal.SIGABRT and report.notes_with("deadlock")
    assert not any(thread.state or thread.blocked_on for thread in report.threads)


def test_stopped_process_is_not_said_to_sleep(blocked):
    process = blocked("sleep")
    process.send(signal.SIGSTOP)
    process.wait_for_states("T")
    assert [(t.state, t.blocked_on) for t in process.dump().threads] == [("stopped", None)] * 2


def lock_range(file, command, start):
    fcntl.fcntl(file, command, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, start, 5, 0))


@hooked_ways
@pytest.mark.parametrize("command", [fcntl.F_SETLK, fcntl.F_OFD_SETLK])
def test_holders_of_file_locks(blocked, living, way, tmp_path, command):
    path = tmp_path / "lock"
    with open(path, "w") as ours, open(path, "w") as passed_on:
        lock_range(ours, command, 12)
        # Its other lock is not in the way, and the process that took this one is gone.
        lock_range(passed_on, fcntl.F_OFD_SETLK, 20)
        subprocess.run(["flock", "0"], stdin=passed_on, check=True)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=passed_on) as heir:
            passed_on_number = passed_on.fileno()
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), passed_on_number)
            if command == fcntl.F_SETLK:  # any close of the file has dropped it
                lock_range(ours, command, 12)
            process = blocked("flock", "posix", "ofd", **way)
            waits = waits_in(process.dump("--symbolicate=off"))
            process.send(signal.SIGKILL)
    assert [(wait.kind, wait.type, wait.path, wait.pid) for wait in list(waits.values())[1:]] == [
        ("file-lock", family, str(path), pid) for family, pid in
        [("flock", heir.pid), ("POSIX", os.getpid()), ("OFD", os.getpid())]]
    assert waits["flock"].summary.endswith(f'held by process {heir.pid} "cat"')


def test_own_locks_are_not_in_the_way(blocked, tmp_path):
    with open(tmp_path / "lock", "w") as file:
        lock_range(file, fcntl.F_OFD_SETLK, 20)
        process = blocked("widen")
        # Holders are sought in the order of their ids, so this one comes after the waiter.
        heir = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with heir:
        assert waits_in(process.dump("--symbolicate=off"))["widen"].pid == heir.pid
        process.send(signal.SIGKILL)


@pytest.mark.skipif(tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 12),
                    reason="sendfile takes no socket as its input before Linux 5.12")
def test_sendfile_is_not_said_to_wait_on_the_wrong_end(blocked):
    waits = waits_in(blocked("sendfile", "relay").dump("--symbolicate=off"))
    assert (waits["sendfile"].summary, waits["relay"].summary) == ("sendfile on a pipe", "sendfile")


@hooked_ways
@pytest.mark.parametrize("steps, words", [
    ("hold_join main=lock", "waits to join"),
    ("writer hold_rdlock", "read-write lock held by"),
    ("writer hold_wrlock", "read-write lock held by"),
    ("inheriting left right", "which waits for one held by"),
    ("inheriting hold_twice", "holds itself")])
def test_deadlocks(blocked, way, steps, words):
    process = blocked(*steps.split(), **way)
    for flags in [], ["--thread=main"]:
        cause = process.dump("--symbolicate=off", *flags).cause
        assert cause.kind == "deadlock" and words in cause.summary
        process.wait_for_states("S")


@hooked_ways
@pytest.mark.parametrize("steps, kind", [
    ("hold_timedjoin main=lock", "join"), ("hold_timed writer", "rwlock"),
    ("hold_wrlock reader", "rwlock"), ("inheriting hold_semaphore main=lock", "semaphore")])
def test_waits_that_are_not_known_to_be_endless(blocked, way, steps, kind):
    process = blocked(*steps.split(), **way)
    for _ in range(2):
        report = process.dump()
        wait = report.threads[1].blocked_on
        assert not report.cause and wait.kind == kind
        assert (bool(wait.timed), bool(wait.held_by_readers)) == ("timed" in steps,
                                                                  "reader" in steps)
        process.wait_for_states("S")


@pytest.mark.parametrize("steps", ["hold_join main=lock", "left right", "inheriting left right"])
def test_deadlocks_with_musl(blocked, steps):
    process = blocked(*steps.split(), cc="musl-gcc", hook=None)
    assert process.dump().cause.kind == "deadlock"


def test_text_has_no_line_that_is_false_of_a_thread(blocked, inquest, tmp_path):
    process = blocked(*["pipe"] * 50, "eventfd", "fifo", through=["env", f"HOME={tmp_path}"],
                      sanitize="yes")
    tids = process.tids()
    stored = output_of(process.dump_command("--format=json"))
    (tmp_path / "stored").write_text(stored)
    shown = output_of([inquest.command, "show", "--format=json", tmp_path / "stored"])
    assert json.loads(shown)["threads"] == json.loads(stored)["threads"]
    for command in process.dump_command(), [inquest.command, "show", tmp_path / "stored"]:
        text = re.sub(r";\s+\d+( to \d+)? ms of CPU( each)?", "", output_of(command))
        assert "52 threads with the same stack" in text and str(tmp_path) not in text
        assert "  sleeping in read on a pipe (fd 0)\n" in text
        assert f" {tids[4]} and 46 more: sleeping in read on a pipe\n" in text
        assert f"  {tids[-2]}: sleeping in read on its eventfd (fd " in text
        assert f"  {tids[-1]}: sleeping in read on pipe ~/fifo (fd " in text


def test_several_processes(living, inquest):
    traced, refusing, unhooked = living(), living(dump="no"), living("deadlock", hook=None)
    dump = [inquest.command, "dump", unhooked.pid, refusing.pid, traced.pid, unhooked.pid]
    outcome = run([*dump, "--format=json"])
    assert [json.loads(line)["process"]["pid"] for line in outcome.stdout.splitlines()] == [
        unhooked.pid, traced.pid]
    assert outcome.status == 1 and outcome.stderr.count("\n") == 1
    assert outcome.stderr.startswith(f"inquest: cannot dump process {refusing.pid}: ")

    text = output_of([inquest.command, "dump", "--thread=main", traced.pid, unhooked.pid])
    assert re.findall(r"^Thread (\d+)", text, re.MULTILINE) == [str(traced.pid), str(unhooked.pid)]
    traced.end_unharmed()
