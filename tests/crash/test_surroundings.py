"""A process that has lost what a crash handler might count on still gets its report."""

import os
import shutil
import subprocess
from signal import SIGABRT, SIGBUS, SIGILL, SIGSEGV

import pytest

from harness import Process, Report, marker, output_of, run
from harness.sandbox import BWRAP, UNPRIVILEGED

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can change user or root")


def assert_full(report):
    assert report.crashed.frames[0].place == marker("null_write")
    assert report.crashed.passes_through("null_write", "main")


@pytest.mark.sanitized
@pytest.mark.parametrize("step", [
    "with_fd_table_full", "with_fd_taken=3", "with_fd_taken=4", "with_sigchld_ignored",
    "with_child_reaper", "with_environment_cleared", "in_directory=/", "with_title_overwritten",
    "with_own_signals_blocked", "with_heap_trampled", "with_small_signal_stack=0"])
def test_full_report(crash, step):
    outcome = crash("with_workers=2", step, "null_write")
    report = outcome.died_of(SIGSEGV)
    assert_full(report)
    assert len(report.threads_in("worker_main")) == 2
    assert not report.notes and not outcome.stdout


@pytest.mark.parametrize("closed", [[2], [0, 1, 2]], ids=str)
def test_standard_descriptors_closed(crash, tmp_path, closed):
    steps = [*(f"with_fd_closed={fd}" for fd in closed), "null_write"]
    assert crash(*steps).status == -SIGSEGV
    assert crash(*steps, output_to=tmp_path / "log").status == -SIGSEGV
    assert_full(Report.only_one_in((tmp_path / "log").read_text()))


@needs_root
def test_after_dropping_root(public_inquest, crasher):
    argv = public_inquest.preload(crasher, "with_workers=2", "as_nobody", "null_write")
    report = run(argv).died_of(SIGSEGV)
    assert_full(report)
    assert len(report.threads_in("worker_main")) == 2


@pytest.fixture
def as_init(sandbox, public_inquest, crasher):
    """Starts steps as PID 1. The status is bwrap's, which is 128 + signal for a death."""
    def start(*steps, **arguments):
        argv = [*BWRAP, "--unshare-pid", "--as-pid-1", *public_inquest.preload(crasher, *steps)]
        return Process(argv, cwd=sandbox.directory, **UNPRIVILEGED, **arguments)
    return start


@pytest.mark.parametrize("step, number", [
    ("null_write", SIGSEGV), ("call_abort", SIGABRT), (f"raise_signal={SIGBUS.value}", SIGBUS)])
def test_pid_1_dies(as_init, step, number):
    with as_init(step) as process:
        outcome = process.finish()
    assert outcome.status == 128 + number
    assert (outcome.report.process.pid, outcome.report.signal.number) == (1, number)
    assert outcome.report.crashed.passes_through(step.partition("=")[0], "main")


def test_pid_1_is_deaf_to_a_sent_signal(as_init):
    with as_init("after_stdin_ends", stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        [init] = process.children()
        os.kill(init, SIGABRT)
        process.child.stdin.close()
        outcome = process.finish()
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "ready\nsurvived\n", "")


def crash_after(change, argv):
    with Process(argv, stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        change()
        process.child.stdin.close()
        return process.finish().died_of(SIGSEGV)


def take_away(path, replacement):
    os.unlink(path)
    if replacement:
        shutil.copy(replacement, path)


@pytest.mark.sanitized
@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
def test_program_gone_since_start(inquest, compiler, crasher, tmp_path, replaced):
    program = shutil.copy(crasher, tmp_path)
    other = replaced and compiler.build("stand_in.c")
    argv = inquest.preload(program, "after_stdin_ends", "null_write")
    assert_full(crash_after(lambda: take_away(program, other), argv))


@pytest.mark.sanitized
@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "replaced"])
def test_library_gone_since_start(inquest, compiler, crasher, tmp_path, replaced, build_id):
    flag = f"-Wl,--build-id={build_id}"
    library = shutil.copy(compiler.build_library("plugin.c", flag), tmp_path)
    other = replaced and compiler.build_library("plugin.c", flag, "-Dplugin_call=impost_call")
    argv = inquest.preload(crasher, f"in_library={library}", "after_stdin_ends", "null_write")
    report = crash_after(lambda: take_away(library, other), argv)
    assert_full(report)
    assert report.crashed.frame("plugin_call").line is None
    assert library in report.notes_with("file-changed")[0]


@pytest.mark.sanitized
def test_run_through_the_dynamic_linker(inquest, crasher):
    headers = output_of(["readelf", "--program-headers", crasher])
    linker = headers.partition("interpreter: ")[2].partition("]")[0]
    report = run(inquest.preload(linker, crasher, "null_write")).died_of(SIGSEGV)
    assert_full(report)
    assert report.process.executable == str(crasher)


def test_without_proc(sandbox, public_inquest, crasher):
    argv = public_inquest.preload(crasher, "with_workers=2", "null_write")
    report = sandbox.run(argv, bwrap=["--tmpfs", "/proc"]).died_of(SIGSEGV)
    assert_full(report)
    assert len(report.threads_in("worker_main")) == 2
    assert report.notes_with("no-proc")


@needs_root
def test_chroot_with_a_backtracer_inside(inquest, crasher, tmp_path):
    libraries = [word for word in output_of(["ldd", inquest.backtracer]).split() if word[0] == "/"]
    output_of(["cp", "--parents", "--dereference", inquest.backtracer, *libraries, tmp_path])
    outcome = run(inquest.preload(crasher, f"in_chroot={tmp_path}", "null_write"))
    report = outcome.died_of(SIGSEGV)
    whole = run(inquest.preload(crasher, "in_directory=/", "null_write")).died_of(SIGSEGV)
    assert report.crashed.frames[0].offset == whole.crashed.frames[0].offset
    assert len(report.crashed.frames) == len(whole.crashed.frames)
    assert report.notes_with("no-proc")


@needs_root
def test_empty_chroot(crash, tmp_path):
    report = crash(f"in_chroot={tmp_path}", "null_write").died_of(SIGSEGV, incomplete=True)
    assert "no such file" in report.notes_with("no-backtracer")[0]


@pytest.mark.sanitized
@pytest.mark.parametrize("steps, true_frames", [
    (["with_return_address_smashed", "null_write"],
     ["null_write", "proceed", "with_return_address_smashed"]),
    (["with_frames_in_a_cycle", "null_write"],
     ["null_write", "proceed", "tie_frame", "with_frames_in_a_cycle"]),
    (["garbage_stack_pointer"], ["garbage_stack_pointer"])], ids=["smashed", "cycle", "sp"])
def test_a_wrecked_stack_ends_where_it_stops_being_true(crash, steps, true_frames):
    report = crash(*steps).died_of(SIGSEGV)
    assert report.crashed.functions == true_frames
    assert report.notes_with("stack-corrupt")


@pytest.mark.sanitized
@pytest.mark.parametrize("step", ["null_write", "overflow_stack"])
def test_on_a_coroutine(crash, step):
    report = crash("on_coroutine", step).died_of(SIGSEGV)
    assert report.crashed.passes_through(step, "coroutine_main")
    assert {frame.trust for frame in report.crashed.frames} <= {"context", "cfi", None}


@pytest.mark.sanitized
def test_a_thread_that_blocks_the_stop_signal(crash):
    outcome = crash("with_deaf_thread", "with_workers=2", "null_write")
    report = outcome.died_of(SIGSEGV, incomplete=True)
    assert_full(report)
    assert len(report.threads_in("worker_main")) == 2
    [deaf] = [thread for thread in report.threads if thread.name == "deaf"]
    assert "park" in deaf.functions
    assert str(deaf.tid) in report.notes_with("thread-not-stopped")[0]


@pytest.mark.parametrize("step, workers", [
    ("with_crowd=10000", 10000), ("with_resident_mebibytes=4096", 0),
    ("with_many_mappings=50000", 0)])
def test_a_huge_process_is_reported_inside_the_deadline(crash, step, workers):
    report = crash(step, "null_write").died_of(SIGSEGV)
    assert_full(report)
    assert len(report.threads_in("crowd_main")) == workers


@pytest.mark.sanitized
def test_names_and_paths_stay_text(inquest, crasher, tmp_path):
    name = os.fsdecode(b'a\n\x1b[2J"\\\xff\xc2\x9b')
    program = shutil.copy(crasher, tmp_path / name)
    steps = program, f"with_own_name={name}", "null_write"

    outcome = run(inquest.preload(*steps))
    report = outcome.died_of(SIGSEGV)
    assert_full(report)
    assert outcome.stderr.count("\n") == 1
    assert report.crashed.name.startswith("a") and "[2J" in report.crashed.name

    text = run(inquest.preload(*steps, options="format=text"))
    assert text.status == -SIGSEGV and "null_write" in text.stderr
    assert all(line.isprintable() and not line.startswith("[2J")
               for line in text.stderr.split("\n"))
    assert text.stderr.partition("\n")[0].endswith("***")


@pytest.mark.parametrize("form", ["text", "json"])
def test_secrets_stay_out(inquest, crasher, form):
    argv = inquest.wrap(crasher, "fault_pointing_at=hunter2-argument", format=form)
    outcome = run(argv, env={"TOKEN": "hunter2-variable"})
    assert outcome.status == -SIGILL and "fault_pointing_at" in outcome.stderr
    for spelling in "hunter2", b"hunter2".hex(), b"hunter2"[::-1].hex():
        assert spelling not in outcome.stderr
