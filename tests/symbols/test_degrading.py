"""Debug information that is broken, slow or fatal costs lines, and the report says so."""

import contextlib
import mmap
import os
import select
import shutil
from signal import SIGABRT, SIGKILL, SIGSEGV

import pytest
import seccomp

from harness import Process, marker, output_of, run, wait_until
from harness.process import TIMEOUT, children_of
from harness.sandbox import filter_step, under_filter


def assert_names_only(report, code):
    assert report.crashed.passes_through("null_write", "main")
    assert report.crashed.frames[0].line is None
    assert any("crasher" in text for text in report.notes_with(code)), report.notes


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def make_fifo(path):
    path.unlink()
    os.mkfifo(path)


def garble_dwarf(path):
    garbage = path.with_name("garbage")
    garbage.write_bytes(b"\xf7" * 4096)
    output_of(["objcopy", f"--update-section=.debug_info={garbage}", path])


@pytest.mark.sanitized
@pytest.mark.parametrize("spoil, code", [
    (truncate, "debug-file-unreadable"), (make_fifo, "debug-file-unreadable"),
    (garble_dwarf, "debug-info-corrupt")])
def test_a_spoiled_debug_file(inquest, crasher, tmp_path, spoil, code):
    program, debug_file = shutil.copy(crasher, tmp_path), tmp_path / "crasher.debug"
    output_of(["objcopy", "--only-keep-debug", program, debug_file])
    output_of(["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug_file}", program])
    argv = inquest.preload(program, "null_write")
    assert run(argv).died_of(SIGSEGV).crashed.frames[0].place == marker("null_write")
    spoil(debug_file)
    assert_names_only(run(argv).died_of(SIGSEGV), code)


@pytest.fixture
def compressed(crasher, tmp_path):
    output_of(["objcopy", "--compress-debug-sections", crasher, tmp_path / "crasher"])
    return tmp_path / "crasher"


def on_inflating(directory, action):
    """Only a worker that is about to inflate DWARF makes this call."""
    advice = seccomp.Arg(2, seccomp.EQ, mmap.MADV_NOHUGEPAGE)
    return filter_step(directory, action, "madvise", advice)


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("action, deadline, code, why", [
    (seccomp.NOTIFY, "1s", "symbols-deadline", "time ran out"),
    (seccomp.KILL_PROCESS, "5s", "symbols-crashed", "crashed")], ids=["hangs", "dies"])
def test_a_worker_that_fails(inquest, compressed, tmp_path, form, action, deadline, code, why):
    step = on_inflating(tmp_path, action)
    outcome = run(inquest.wrap(compressed, step, "null_write", format=form, deadline=deadline))
    if form == "json":
        assert_names_only(outcome.died_of(SIGSEGV, incomplete=True), code)
        assert outcome.stderr.count("\n") == 1
    else:
        assert outcome.status == -SIGSEGV and " null_write " in outcome.stderr
        assert any("may lack lines" in line and why in line for line in outcome.stderr.split("\n"))
        assert outcome.stderr.splitlines()[-1].startswith("*** inquest: end of report")


def test_the_crashed_thread_goes_first_and_no_worker_outlives_the_target(
        inquest, compiler, crasher, tmp_path):
    """The library hangs its worker. The smashed stack ends before it reaches any library."""
    library = compiler.build_library("plugin.c", "-gz")
    steps = [on_inflating(tmp_path, seccomp.NOTIFY), f"in_library={library}", "on_thread",
             "with_return_address_smashed", "null_write"]
    with Process(inquest.wrap(crasher, *steps, deadline="none", output_to="stdout")) as process:
        file, line = marker("null_write")
        process.wait_for_output(f"{file.name}:{line}")
        [backtracer] = process.children()
        wait_until(lambda: children_of(backtracer))
        ends = []
        for pid in backtracer, *children_of(backtracer):
            with contextlib.suppress(ProcessLookupError):  # it had finished
                ends.append(open(os.pidfd_open(pid)))
        process.send(SIGKILL)
        for end in ends:
            with end:
                assert select.select([end], [], [], TIMEOUT)[0]
        outcome = process.finish()
    assert outcome.status == -SIGKILL and "end of report" not in outcome.stdout


@pytest.mark.parametrize("call, action", [("clone3", "KILL_PROCESS"), ("clone3", "KILL"),
                                          ("clone3", "TRAP"), ("exit", "KILL_PROCESS")])
def test_a_filter_that_forbids_threads_costs_no_lines(inquest, crasher, tmp_path, call, action):
    """A worker would read libc's debug file with the help of a second thread."""
    def places(*through):
        outcome = run([*through, *inquest.wrap(crasher, "call_abort", format="json")])
        return [frame.place for frame in outcome.died_of(SIGABRT).crashed.frames]

    log = tmp_path / "calls"
    unfiltered = places("strace", "-f", "-o", log, "-e", "clone,clone3")
    assert "CLONE_THREAD" in log.read_text(), "libc6-dbg is needed"
    assert places(*under_filter({call: action})) == unfiltered


def test_a_filter_that_forbids_threads_without_proc(sandbox, public_inquest, crasher):
    report = sandbox.run(public_inquest.preload(crasher, "call_abort"), bwrap=["--tmpfs", "/proc"],
                         rules={"clone3": seccomp.KILL_PROCESS}).died_of(SIGABRT)
    assert report.crashed.frames[0].line and not report.notes_with("symbols-crashed")
