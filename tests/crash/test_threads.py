"""Every thread is listed with its stack, at any moment of a process's life."""

from signal import SIGABRT, SIGSEGV

import pytest

from harness import marker, run

pytestmark = pytest.mark.sanitized

# How often to repeat a crash whose timing varies.
ROUNDS = 10


@pytest.mark.parametrize("workers", ["with_workers", "with_masked_workers"])
def test_workers_are_listed(crash, workers):
    outcome = crash(f"{workers}=3", "on_thread", "null_write")
    report = outcome.died_of(SIGSEGV)
    assert report.crashed.name == "victim"
    assert [bool(thread.crashed) for thread in report.threads] == [True] + [False] * 4
    assert [thread.tid for thread in report.threads_in("main")] == [outcome.pid]
    workers = report.threads_in("worker_main")
    assert sorted(thread.name for thread in workers) == ["worker-0", "worker-1", "worker-2"]
    assert {thread.frame("worker_main").place for thread in workers} == {marker("worker_main")}


def test_frames_of_the_hook_are_left_out(crash):
    report = crash("with_workers=1", "on_thread", "null_write").died_of(SIGSEGV)
    paths = {report.image_of(frame).path for thread in report.threads for frame in thread.frames}
    assert not [path for path in paths if "libinquest" in path]


def test_a_thousand_threads(crash):
    report = crash("with_workers=1000", "null_write").died_of(SIGSEGV)
    assert len({thread.tid for thread in report.threads}) == len(report.threads) == 1001
    names = {thread.name for thread in report.threads_in("worker_main")}
    assert names == {f"worker-{i}" for i in range(1000)}


def test_thread_that_keeps_creating_threads(crash):
    for _ in range(ROUNDS):
        report = crash("with_thread_churn", "null_write").died_of(SIGSEGV)
        assert len(report.threads_in("churn_main")) == 1
        assert all(thread.frames for thread in report.threads)


def test_eight_threads_fault_at_once(crash):
    for _ in range(ROUNDS):
        report = crash("on_racing_threads=8", "null_write").died_of(SIGSEGV)
        assert report.crashed.frames[0].place == marker("null_write")
        assert len(report.threads) == 9
        assert all(thread.frames for thread in report.threads)


def test_double_free_with_the_malloc_lock_held(crash):
    report = crash("with_workers=1", "double_free").died_of(SIGABRT)
    assert report.crashed.frame("double_free").place == marker("double_free")
    assert len(report.threads_in("worker_main")) == 1


def test_lock_of_an_atfork_handler_is_held(crash):
    report = crash("with_atfork_lock", "null_write").died_of(SIGSEGV)
    assert report.crashed.passes_through("null_write", "with_atfork_lock", "main")


def test_another_thread_holds_the_loader_lock(crash):
    report = crash("with_loader_lock", "null_write").died_of(SIGSEGV)
    [holder] = report.threads_in("visit_image")
    assert holder.passes_through("visit_image", "loader_lock_main")


def test_crash_in_a_forked_child(crash):
    outcome = crash("with_workers=2", "in_forked_child", "null_write")
    child = outcome.report.process.pid
    assert (outcome.status, outcome.stdout) == (0, f"{child} {SIGSEGV.value}\nsurvived\n")
    assert [thread.tid for thread in outcome.report.threads] == [child]
    assert outcome.report.crashed.passes_through("null_write", "in_forked_child", "main")


@pytest.mark.parametrize("moment, function", [("in_constructor", "in_constructor"),
                                              ("in_atexit", "exit_handler")])
def test_crash_outside_main(crash, moment, function):
    outcome = crash(moment, "with_workers=1", "null_write")
    report = outcome.died_of(SIGSEGV)
    assert report.process.pid == report.crashed.tid == outcome.pid
    assert report.crashed.passes_through("null_write", function, "_start")
    assert len(report.threads_in("worker_main")) == 1


def test_crash_in_the_constructor_of_a_linked_library(inquest, compiler):
    plugin = compiler.build_library("plugin.c", "-DCRASH_AT_LOAD")
    program = compiler.build("stand_in.c", "-Wl,--no-as-needed", plugin)
    report = run(inquest.preload(program)).died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("plugin_load")


def test_crash_after_the_main_thread_has_exited(crash, crasher):
    outcome = crash("with_workers=1", "after_main_exits", "null_write")
    report = outcome.died_of(SIGSEGV)
    assert report.process.pid == outcome.pid != report.crashed.tid
    assert report.process.executable == str(crasher)
    assert report.crashed.frames[0].place == marker("null_write")
    assert len(report.threads_in("worker_main")) == 1
    assert len([thread for thread in report.threads if thread.frames]) == 2
