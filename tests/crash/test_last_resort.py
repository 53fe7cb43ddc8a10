"""With no backtracer, or no reader, the process still dies on time and of its own signal."""

import errno
import fcntl
import os
import re
import select
import time
from signal import SIGKILL, SIGSEGV

import pytest
import seccomp

from harness import Process, Report, run, wait_until
from harness.process import TIMEOUT
from harness.sandbox import filter_step

both_formats = pytest.mark.parametrize("form", ["text", "json"])


def assert_own_line(outcome, form, why):
    assert outcome.status == -SIGSEGV
    if form == "json":
        report = outcome.died_of(SIGSEGV, incomplete=True)
        assert report.signal.address == "0x10" and int(report.crashed.frames[0].address, 16)
        assert why in report.notes_with("no-backtracer")[0]
    else:
        headline, line = re.findall(r"^\*\*\* inquest: .*", outcome.stderr, re.MULTILINE)
        assert "crashed: SIGSEGV" in headline
        assert re.search(rf"{why}.*SIGSEGV at pc 0x\w+, address 0x10 ", line)


@both_formats
def test_backtracer_missing(inquest, crasher, form):
    argv = inquest.preload(crasher, "null_write", options=f"format={form},backtracer=/absent")
    assert_own_line(run(argv), form, "cannot run /absent: no such file")


@both_formats
def test_backtracer_crashing(crash, tmp_path, form):
    script = tmp_path / "backtracer"
    script.write_text("#!/bin/sh\nkill -KILL $$\n")
    script.chmod(0o755)
    assert_own_line(crash("null_write", backtracer=script, format=form), form, "killed by SIGKILL")


@both_formats
def test_backtracer_hanging(crash, compiler, form):
    hanging = compiler.build("stand_in.c", "-DHANG")
    outcome = crash("null_write", backtracer=hanging, deadline="100ms", format=form)
    assert_own_line(outcome, form, "missed the deadline")


@both_formats
def test_no_process_can_be_made(sandbox, public_inquest, crasher, form):
    argv = public_inquest.wrap(crasher, "with_no_process_allowed", "null_write", format=form)
    assert_own_line(sandbox.run(argv), form, "process limit reached")


@both_formats
@pytest.mark.parametrize("action, why", [
    (seccomp.ERRNO(errno.EPERM), "not permitted"), (seccomp.TRAP, "system call refused"),
    (seccomp.KILL_PROCESS, "system call refused")], ids=["errno", "trap", "kill"])
def test_seccomp_forbids_exec(crash, tmp_path, form, action, why):
    step = filter_step(tmp_path, action, "execve")
    assert_own_line(crash(step, "null_write", format=form), form, why)


def full_pipe(blocking):
    reader, writer = os.pipe()
    size = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.write(writer, b"\n" * size)
    os.set_blocking(writer, blocking)
    return open(reader, "rb"), open(writer, "wb")


@both_formats
def test_stderr_has_no_reader(inquest, crasher, form):
    reader, writer = full_pipe(blocking=True)
    reader.close()
    with writer:
        outcome = run(inquest.wrap(crasher, "null_write", format=form), stderr=writer)
    assert outcome.status == -SIGSEGV


@both_formats
@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
def test_stderr_is_full_and_never_read(inquest, crasher, form, blocking):
    """The time limit is under the default deadline."""
    reader, writer = full_pipe(blocking)
    argv = inquest.wrap(crasher, "null_write", format=form, deadline="100ms")
    with reader, writer:
        assert run(argv, stderr=writer, timeout=4.9).status == -SIGSEGV


@both_formats
def test_stderr_is_full_and_read_late(inquest, crasher, form):
    reader, writer = full_pipe(blocking=False)
    argv = inquest.wrap(crasher, "with_workers=20", "at_depth=200", "null_write", format=form,
                        limit="none", registers="all")
    with reader, writer, Process(argv, stderr=writer) as process:
        writer.close()
        wait_until(process.children)
        time.sleep(0.2)  # being late is the point
        text = reader.read().decode()
        assert process.finish().status == -SIGSEGV
    if form == "json":
        assert Report.only_one_in(text).crashed.functions.count("descend") == 200
    else:
        assert text.count("crashed: SIGSEGV") == text.count("end of report") == 1
        assert text.count(" descend ") == 2 and "repeats 198 more times" in text
        assert text.count("\nRegisters of thread ") == text.count(" rflags ") == 21


def test_the_backtracer_dies_with_a_target_that_is_killed(inquest, crasher):
    """With no deadline and a stalled reader, nothing else would end it."""
    reader, writer = full_pipe(blocking=True)
    argv = inquest.wrap(crasher, "on_thread", "null_write", deadline="none")
    with reader, writer, Process(argv, stderr=writer) as process:
        wait_until(process.children)
        [backtracer] = process.children()
        with open(os.pidfd_open(backtracer)) as ended:
            process.send(SIGKILL)
            assert select.select([ended], [], [], TIMEOUT)[0]
        assert process.finish().status == -SIGKILL
