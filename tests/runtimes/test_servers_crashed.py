"""Stock servers die, say so and recover as they do without the hook, and there is a report too."""

import mmap
import os
import re
from signal import SIGABRT, SIGCONT, SIGSEGV, SIGSTOP

import pytest

from harness import Report, wait_until
from harness.elf import build_id
from harness.servers import Chrony, Nginx, Postgres, Redis, Sshd
from test_servers import ANSWERS, STACKS


def with_and_without_hook(stock, kind, crash):
    """`crash` gives the pid that died, and what it saw. Returns the host, the report and that."""
    _, expected = crash(stock(kind, hooked=False))
    server = stock(kind)
    pid, seen = crash(server)
    assert seen == expected
    report = Report.only_one_in(server.log())
    assert report.process.pid == pid
    return server.host, report, seen


def strike(server, pid):
    """Asleep, it is in libc, and its stack is the one that a dump would show."""
    server.wait_for(lambda: server.host.stat(pid)[0] == "S")
    server.host.signal(pid, SIGSEGV)


def logged(server, pattern):
    server.wait_for(lambda: re.search(pattern, server.log()))
    return re.search(pattern, server.log())[1]


def assert_full(report, stack):
    assert (report.signal.number, report.cause.kind) == (SIGSEGV, "sent-signal")
    assert not report.incomplete, report.notes
    assert report.crashed.passes_through(*stack)


def assert_placed_in_libc(host, report):
    """All that a filter which forbids a new process leaves room for."""
    assert report.signal.number == SIGSEGV
    assert not report.incomplete or "system call refused" in report.notes_with("no-backtracer")[0]
    frame = report.crashed.frames[0]
    assert frame.image is not None and int(frame.offset, 16)
    image = report.image_of(frame)
    assert image.path.endswith("/libc.so.6") and image.build_id == build_id(host.path(image.path))


def crash_main_process(server):
    strike(server, server.pid)
    return server.pid, (server.wait_status(), len(server.own_log()))


def test_chronyd(stock):
    host, report, (status, _) = with_and_without_hook(stock, Chrony, crash_main_process)
    assert status == -SIGSEGV
    assert_placed_in_libc(host, report)


def test_sshd_listener(stock):
    _, report, (status, _) = with_and_without_hook(stock, Sshd, crash_main_process)
    assert status == -SIGSEGV
    assert_full(report, STACKS[Sshd, "listener"])


def test_sshd_before_authentication(stock):
    """Its monitor does not log how it died, so that is held still while we look at the zombie."""
    def crash(server):
        host, child = server.host, server.processes()["pre-auth"]
        monitor = int(host.stat(child)[1])
        host.signal(monitor, SIGSTOP)
        wait_until(lambda: host.stat(monitor)[0] == "T")
        strike(server, child)
        wait_until(lambda: host.stat(child)[0] == "Z")
        status = int(host.stat(child)[-1])
        host.signal(monitor, SIGCONT)
        return child, (status, server.answer(), server.answer(), server.stop())

    host, report, seen = with_and_without_hook(stock, Sshd, crash)
    assert seen == (SIGSEGV, "", ANSWERS[Sshd], 0)
    assert_placed_in_libc(host, report)


def test_nginx_worker(stock):
    def crash(server):
        worker = server.processes()["worker"]
        strike(server, worker)
        notice = logged(server, f"worker process {worker} (exited.*)\n")
        return worker, (notice, server.answer(), server.stop())

    _, report, seen = with_and_without_hook(stock, Nginx, crash)
    assert seen == ("exited on signal 11", ANSWERS[Nginx], 0)
    assert_full(report, STACKS[Nginx, "worker"])


def test_postgres_backend(stock):
    def crash(server):
        backend = server.processes()["backend"]
        strike(server, backend)
        notice = logged(server, rf"(?:server process|client backend) \(PID {backend}\) (.*)\n")
        server.session = None
        server.wait_for(server.is_ready)
        return backend, (notice, server.answer(), server.stop())

    _, report, seen = with_and_without_hook(stock, Postgres, crash)
    assert seen == ("was terminated by signal 11: Segmentation fault", ANSWERS[Postgres], 0)
    assert_full(report, STACKS[Postgres, "backend"])


def libc_hides_guards():
    """From 2.42 they lie in memory that the map lists as writable, if the kernel can do that."""
    madv_guard_install = 102
    try:
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE).madvise(madv_guard_install)
    except OSError:
        return False
    return int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1]) >= 42


def outline_of_bug_report(log):
    return re.findall(r"=== REDIS BUG REPORT \w+|------ [A-Z ]+ ------|Fast memory test \w+|"
                      r"crashed by signal: \d+|Guru Meditation: \D*|ASSERTION FAILED|RECURSIVE",
                      log)


@pytest.mark.parametrize("bug, number, cause, stack", [
    ("SEGFAULT", SIGSEGV, "protected-access", ["debugCommand"]),
    ("PANIC", SIGABRT, "abort", ["abort", "debugCommand"]),
    ("ASSERT", SIGABRT, "abort", ["abort", "debugCommand"]),
    ("OOM", SIGABRT, "abort", ["abort", "redisOutOfMemoryHandler", "zmalloc", "debugCommand"]),
])
def test_redis(stock, bug, number, cause, stack):
    """Its own report ends with a test of all the memory that its map lists as writable."""
    def crash(server):
        server.ask("DEBUG", bug)
        return server.pid, (server.wait_status(), outline_of_bug_report(server.log()))

    _, report, (status, outline) = with_and_without_hook(stock, Redis, crash)
    assert outline[-1] == "=== REDIS BUG REPORT END"
    if bug == "ASSERT" and "RECURSIVE" in outline:  # Redis 8 takes it for that, and tests nothing
        assert "------ FAST MEMORY TEST ------" not in outline
    elif libc_hides_guards():  # so the test faults on one, with the hook or without
        if number != SIGSEGV:  # or else that is the second fault, and the first one counts
            number, cause, stack = SIGSEGV, "protected-access", ["doFastMemoryTest", "debugCommand"]
    else:
        assert "Fast memory test PASSED" in outline
    assert (status, report.signal.number, report.cause.kind) == (-number, number, cause)
    assert not report.incomplete, report.notes
    assert report.crashed.passes_through(*stack, "processCommand", "main")
