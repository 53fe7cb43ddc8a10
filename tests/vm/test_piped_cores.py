"""RLIMIT_CORE does not stop a core that is piped to a collector, as to systemd-coredump."""

import contextlib
import fcntl
import os
import re
import resource
from pathlib import Path
from signal import SIGCONT, SIGSEGV, SIGSTOP

import pytest

from harness import Process, wait_until
from harness.process import children_of
from service import PROGRAM, Service, assert_crash_is_placed, assert_full_crash_report


@contextlib.contextmanager
def kernel_setting(name, value):
    path = Path("/proc/sys/kernel") / name
    previous = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(previous)


@pytest.fixture
def cores(tmp_path):
    """cores() is the pid and the signal of each core so far."""
    assert resource.getrlimit(resource.RLIMIT_CORE)[0] == 0
    (log := tmp_path / "cores").touch()
    (collector := tmp_path / "collect").write_text(
        f'#!/bin/sh\necho "$@" >>{log}\nexec cat >/dev/null\n')
    collector.chmod(0o755)
    # With a limit, a process is not gone until its collector is.
    with kernel_setting("core_pattern", f"|{collector} %P %s"), \
            kernel_setting("core_pipe_limit", "16"):
        yield lambda: [tuple(map(int, line.split())) for line in log.read_text().splitlines()]


@pytest.fixture
def full_pipe(tmp_path):
    """Whoever has a report for it waits."""
    os.mkfifo(tmp_path / "output")
    with open(tmp_path / "output", "r+b", buffering=0) as pipe:
        pipe.write(b"\n" * fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        yield pipe


def has_turn_to_write(pid, pipe):
    """A reporter locks its output for as long as it writes, or waits to."""
    lock = rf"POSIX +ADVISORY +WRITE +{pid} +\w+:\w+:{os.fstat(pipe.fileno()).st_ino} "
    return re.search(lock, Path("/proc/locks").read_text())


def child_that_waits_for(pipe, parent):
    found = []
    wait_until(lambda: found.extend(child for child in children_of(parent)
                                    if has_turn_to_write(child, pipe)) or found)
    return found[0]


def stat_of(pid):
    """It starts with the state, and ends with a zombie's wait status."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def crash_child(parent, child):
    """It recovers from a fault in most of its steps, but not in the wait for its output."""
    os.kill(parent, SIGSTOP)
    wait_until(lambda: stat_of(parent)[0] == "T")
    os.kill(child, SIGSEGV)
    wait_until(lambda: stat_of(child)[0] == "Z")
    status = int(stat_of(child)[-1])
    os.kill(parent, SIGCONT)
    assert os.WTERMSIG(status) == SIGSEGV and not os.WCOREDUMP(status)


def crash_with_its_reporter(inquest, pipe, *options, parent=None):
    options = ",".join(["format=json", f"output-to={pipe.name}", *options])
    with Service(inquest, inquest.preload(PROGRAM, options=options)) as process:
        process.wait_for_output()
        os.write(process.child.stdin.fileno(), b"!")
        parent = parent or process.pid
        crash_child(parent, child_that_waits_for(pipe, parent))
        pipe.read(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        outcome = process.finish()
    os.set_blocking(pipe.fileno(), False)
    outcome.stderr += (pipe.read() or b"").decode()
    assert_crash_is_placed(outcome)
    assert outcome.report.incomplete
    return outcome


def test_program_leaves_its_core(service, cores):
    process = service("threads=2")
    assert_full_crash_report(process.crash(), threads=2)
    assert cores() == [(process.pid, SIGSEGV)]


def test_backtracer_leaves_none(inquest, cores, full_pipe):
    outcome = crash_with_its_reporter(inquest, full_pipe)
    assert cores() == [(outcome.pid, SIGSEGV)]


def test_daemons_worker_leaves_none(inquest, cores, full_pipe, tmp_path):
    socket = tmp_path / "s"
    with Process([inquest.command, "serve", f"--socket={socket}", "--deadline=100s"]) as daemon:
        wait_until(socket.exists)
        outcome = crash_with_its_reporter(inquest, full_pipe, f"socket={socket}",
                                          "backtracer=/bin/false", parent=daemon.pid)
    assert cores() == [(outcome.pid, SIGSEGV)]
