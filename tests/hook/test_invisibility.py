"""A healthy program reads back the same state with the hook as without it."""

import os
import shutil
from signal import SIGKILL

import pytest

from harness import Process, output_of, run

SCENARIOS = [
    "by_sigaction", "by_older_calls", "masks", "pending_signals", "alternate_stacks", "in_thread",
    "after_fork", "after_vfork", "after_clone", "after_exec", "after_spawn", "after_siglongjmp",
    "in_sigsuspend",
]


@pytest.mark.parametrize("options", ["", "unblock=no", "enable=no", "signals=SEGV+ABRT+USR1+TERM"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_signal_state(inquest, compiler, scenario, options):
    argv = [compiler.build("hook/signal_state.c"), scenario]
    hooked = output_of(inquest.preload(*argv, options=options))
    assert hooked.splitlines() == output_of(argv).splitlines()


@pytest.mark.parametrize("name, flags", [
    ("plain.so", []), ("by_alias.so", ["-DBY_ALIAS"]), ("libjsig.so", [])])
def test_signal_state_before_another_interposer(inquest, compiler, tmp_path, name, flags):
    library = shutil.copy(compiler.build_library("hook/forwarding.c", *flags), tmp_path / name)
    preloads = f"{inquest.hook}:{library}"
    for argv in ([compiler.build("hook/restored_handler.c")],
                 *([compiler.build("hook/signal_state.c"), scenario] for scenario in SCENARIOS)):
        hooked = output_of(inquest.preload("env", f"LD_PRELOAD={preloads}", *argv))
        assert hooked.splitlines() == output_of(argv).splitlines()


def test_a_hook_that_is_off_still_passes_on_the_alias_of_sigaction(inquest, compiler):
    preloads = f"{inquest.hook}:{compiler.build_library('hook/forwarding.c', '-DBY_ALIAS')}"
    argv = [compiler.build("hook/signal_state.c"), "by_sigaction"]
    hooked = inquest.preload("env", f"LD_PRELOAD={preloads}", *argv, options="enable=no")
    assert output_of(hooked) == output_of(argv)


def test_a_disposition_that_was_there_first_is_never_replaced(inquest):
    """Not even for a moment: a constructor's thread may be relying on it."""
    trace = run(["strace", "--trace=rt_sigaction", "env", "--ignore-signal=SEGV",
                 f"LD_PRELOAD={inquest.hook}", "true"])
    in_true = trace.stderr.partition("(SIGSEGV, {sa_handler=SIG_IGN")[2]
    assert trace.status == 0
    assert "(SIGBUS, {" in in_true and "(SIGSEGV, {" not in in_true


def test_threads_of_a_library_with_its_own_thrd_create(inquest, compiler):
    program = compiler.build("hook/numbered_threads.c",
                             compiler.build_library("hook/own_c11_threads.c"))
    assert output_of(inquest.preload(program)) == "64 of 64\n"


@pytest.mark.parametrize("with_interposer", [False, True])
def test_an_allocator_still_gets_its_settings(inquest, compiler, with_interposer):
    interposer = compiler.build_library("hook/forwarding.c") if with_interposer else ""
    outcome = run(["true"], env={"LD_PRELOAD": f"{inquest.hook} {interposer} libjemalloc.so.2",
                                 "MALLOC_CONF": "stats_print:true"})
    assert outcome.status == 0 and "jemalloc statistics" in outcome.stderr


def test_a_handler_reads_back_under_a_shared_sanitizer(inquest, compiler):
    program = compiler.build("hook/restored_handler.c", "-fsanitize=address")
    assert output_of(inquest.preload(program)) == ("its own handler, 1 calls\n"
                                                   "its own handler, 2 calls\n")


@pytest.mark.parametrize("inheritance", ["--ignore-signal", "--block-signal"])
def test_inherited_state(inquest, compiler, inheritance):
    argv = [compiler.build("hook/signal_state.c"), "after_spawn"]
    hooked = output_of(["env", f"{inheritance}=SEGV,ABRT", *inquest.preload(*argv)])
    assert hooked == output_of(["env", f"{inheritance}=SEGV,ABRT", *argv]) != output_of(argv)


def test_no_thread_and_no_descriptor(inquest, crasher):
    argv = [crasher, "with_workers=2", "after_blocking_everything", "collect_by_waiting"]
    with Process(inquest.preload(*argv)) as process:
        process.wait_for_output()
        assert len(os.listdir(f"/proc/{process.pid}/task")) == 3
        assert sorted(os.listdir(f"/proc/{process.pid}/fd")) == ["0", "1", "2"]
        process.send(SIGKILL)
        assert process.finish().stderr == ""
