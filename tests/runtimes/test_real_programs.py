"""Debian's own programs, sent SIGSEGV at work, as they are and in a locked-down container."""

import ctypes
import os
import re
from pathlib import Path
from signal import SIGSEGV, SIGSYS

import pytest

from harness import PROGRAMS, Process, elf, marker, output_of, wait_until


@pytest.fixture(params=["direct", "sandboxed"])
def start(request):
    return request.getfixturevalue("sandbox").start if request.param == "sandboxed" else Process


def thread_ids(process):
    return {int(tid) for tid in os.listdir(f"/proc/{process.pid}/task")}


def test_threaded_python(public_inquest, start):
    script = (PROGRAMS / "workers.py").read_text()
    with start(public_inquest.wrap("python3-dbg", "-Ic", script, format="json")) as process:
        process.wait_for_output()
        tids = thread_ids(process)
        process.send(SIGSEGV)
        report = process.finish().died_of(SIGSEGV)

    assert {thread.tid for thread in report.threads} == tids and len(tids) == 4
    for thread in report.threads:
        root = thread.frame("Py_RunMain" if thread.tid == process.pid else "thread_run")
        assert Path(root.file).name in ("main.c", "_threadmodule.c")
        assert all(frame.function and frame.file and frame.line
                   for frame in thread.frames[:-1] if frame.image == root.image)


def xz_forbids_exec():
    """From 5.6 it confines itself with Landlock, if the kernel has that."""
    version = re.search(r"(\d+)\.(\d+)", output_of(["xz", "--version"]))
    landlock_create_ruleset, get_version = 444, 1
    return (tuple(map(int, version.groups())) >= (5, 6)
            and ctypes.CDLL(None).syscall(landlock_create_ruleset, None, 0, get_version) > 0)


def crash_xz(inquest, start):
    argv = inquest.wrap("xz", "-T4", "-1", "--block-size=1MiB", format="json")
    with open("/dev/urandom") as source, open(os.devnull, "w") as sink, \
            start(argv, stdin=source, stdout=sink) as process:
        wait_until(lambda: len(thread_ids(process)) == 5 and all_have_worked(process))
        process.send(SIGSEGV)
        return process, process.finish()


def test_xz_in_its_own_sandbox(public_inquest, start):
    if not xz_forbids_exec():
        pytest.skip("needs xz 5.6 and a kernel with Landlock")
    report = crash_xz(public_inquest, start)[1].died_of(SIGSEGV, incomplete=True)
    [note] = report.notes_with("no-backtracer")
    assert "permission denied" in note
    [frame] = report.crashed.frames
    image = report.image_of(frame)
    assert image.build_id == elf.build_id(image.path)
    assert int(frame.address, 16) == int(image.base, 16) + int(frame.offset, 16)


def test_xz_in_mid_run(public_inquest, start):
    """It is stripped, and its workers block every signal."""
    if xz_forbids_exec():
        pytest.skip("this xz forbids itself to start a backtracer")
    process, outcome = crash_xz(public_inquest, start)
    report = outcome.died_of(SIGSEGV)

    assert len(report.threads) == 5
    for thread in report.threads:
        images = [report.image_of(frame) for frame in thread.frames]
        if thread.tid == process.pid:
            assert images[-1].build_id == elf.build_id("/usr/bin/xz")
        else:
            assert any("liblzma" in image.path for image in images)
            assert "libc.so" in images[-1].path


def all_have_worked(process):
    """Whether each worker has had a clock tick of user time, and so is past its start-up."""
    stats = [Path(f"/proc/{process.pid}/task/{tid}/stat").read_text()
             for tid in thread_ids(process) - {process.pid}]
    return all(int(stat.rpartition(")")[2].split()[11]) for stat in stats)


def test_full_report_in_the_sandbox(public_inquest, sandbox, crasher):
    argv = public_inquest.preload(crasher, "with_masked_workers=3", "on_thread", "inlined_write")
    report = sandbox.run(argv).died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("inner_inline")
    assert len(report.threads_in("worker_main")) == 3


def test_the_sandbox_is_locked_down(sandbox):
    seen = sandbox.run(["sh", "-c", "id -u; grep CapEff /proc/self/status; touch probe"])
    uid, _, capabilities = seen.stdout.split()
    assert int(uid) != 0 and int(capabilities, 16) == 0
    assert "Read-only file system" in seen.stderr
    for function in "ptrace", "process_vm_readv":
        call = f"import ctypes; ctypes.CDLL(None).{function}(0, 0, 0, 0, 0, 0)"
        assert sandbox.run(["/usr/bin/python3", "-Ic", call]).status == -SIGSYS
