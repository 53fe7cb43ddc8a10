"""A process that is dumped runs on as if it had not been."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Process, Report, run, wait_until
from harness.living import every_way, hooked_ways
from harness.sandbox import UNPRIVILEGED, under_filter


def dump_quickly(process):
    outcome = run(process.dump_command("--symbolicate=off", "--deadline=20s"))
    assert outcome.status == 0 and "dumped" in outcome.stdout, outcome.stderr


def holdings(process):
    wait_until(lambda: not process.children())
    return os.listdir(f"/proc/{process.pid}/fd"), int(process.status("RssAnon"))


@hooked_ways
def test_thousand_dumps_under_load(living, way):
    process = living("catch_chld", "load", rests=False, **way)
    for _ in range(50):
        dump_quickly(process)
    descriptors, memory_kib = holdings(process)
    for _ in range(950):
        dump_quickly(process)
    assert holdings(process)[0] == descriptors
    assert holdings(process)[1] - memory_kib < 400  # a page for each dump would be 3800
    rounds = int(process.end_unharmed().stdout.split()[-2])
    assert rounds > 100


@pytest.mark.parametrize("steps", [["idler"], ["block_signals", "idler"], ["block_urg", "idler"]],
                         ids=["urg", "all-blocked", "spare"])
@hooked_ways
def test_many_at_once(living, way, steps):
    process = living("catch_chld", *steps, **way)
    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(lambda _: process.dump("--deadline=20s"), range(12)))
    for report in reports:
        assert not report.incomplete, report.notes
        assert report.threads_in("serve") and report.threads_in("idle")
    wait_until(lambda: not process.children())
    process.end_unharmed()


@hooked_ways
def test_crash_during_a_dump(living, way):
    process = living("crash_when_woken", format="json", rests=False, **way)
    dump = run(process.dump_command())
    assert process.finish().died_of(signal.SIGSEGV).crashed.functions[0] == "crash_when_woken"
    assert "crash_when_woken" in dump.stdout


def test_fatal_signal_while_the_threads_are_stopped(living, slow_backtracer, tmp_path):
    process = living("idler", format="json", backtracer=slow_backtracer, asked=True)
    with Process(process.dump_command()) as command:
        wait_until((tmp_path / "started").exists)
        process.send(signal.SIGABRT)
        (tmp_path / "go").touch()
        assert command.finish().status == 0
    assert len(process.finish().died_of(signal.SIGABRT).threads) == 2


def test_killing_the_command_frees_the_process(living, slow_backtracer, tmp_path):
    process = living("catch_chld", "idler", backtracer=slow_backtracer, asked=True)
    with Process(process.dump_command("--deadline=none")) as command:
        wait_until((tmp_path / "started").exists)
        command.send(signal.SIGKILL)
        command.finish()
    process.child.stdin.close()
    wait_until(lambda: process.status("State") == "Z")
    (tmp_path / "go").touch()
    process.end_unharmed()


def test_backtracer_that_hangs(living, slow_backtracer, tmp_path):
    process = living("idler", backtracer=slow_backtracer, asked=True)
    assert "deadline" in process.refusal("--deadline=200ms")
    process.end_unharmed()


def test_backtracer_that_is_missing(living):
    process = living("catch_chld", backtracer="/missing", asked=True)
    assert "cannot run /missing: no such file" in process.refusal()
    wait_until(lambda: not process.children())
    process.end_unharmed()


@pytest.mark.parametrize("steps", ["idler", "unblock_all idler block_signals"],
                         ids=["same-thread", "other-thread"])
@every_way
def test_exec_during_dumps(living, way, steps):
    process = living(*steps.split(), "exec_for_ever", rests=False, **way)
    outcomes = [run(process.dump_command("--format=json", f"--symbolicate={level}"))
                for level in ["off", "off", "off", "full"] * 12]
    assert process.child.poll() is None
    reports = [Report.only_one_in(outcome.stdout) for outcome in outcomes if outcome.status == 0]
    assert len(reports) > 10
    wait_until(lambda: not process.children())


def test_tracing_threads_that_come_and_go(living):
    process = living("catch_everything", "load", hook=None, rests=False)
    for _ in range(15):
        report = process.dump("--symbolicate=fast")
        assert report.threads_in("keep_cancelling") and report.threads_in("keep_allocating")
    process.end_unharmed()


def test_tracing_loses_no_signal(living):
    process = living("catch_everything", hook=None)
    sent = 0
    for _ in range(3):
        with ThreadPoolExecutor(1) as pool:
            dump = pool.submit(dump_quickly, process)
            while not dump.done():
                if int(process.status("SigQ").split("/")[0]) < 500:
                    for _ in range(100):
                        process.send(signal.SIGRTMIN)
                    sent += 100
            dump.result()
    process.child.stdin.close()
    assert f"\n{sent} signals" in process.finish().stdout


def first_signal_taken(process, sent):
    process.send(sent)
    return int(process.finish().stdout.split()[-1])


@pytest.mark.parametrize("how", ["sigwait", "sigwaitinfo", "sigtimedwait", "signalfd"])
@pytest.mark.parametrize("sent", [signal.SIGURG, signal.SIGRTMAX], ids=["urg", "other"])
def test_a_program_that_takes_every_signal_is_not_signalled(living, compiler, how, sent):
    process = living(how, program=compiler.build("dump/signal_taker.c"), asked=True)
    assert "wait for it" in process.refusal()
    assert first_signal_taken(process, sent) == sent


@pytest.mark.skipif(os.getuid() != 0, reason="it takes root to be kept from another user's /proc")
@pytest.mark.parametrize("how", ["sigwait", "sigwaitinfo", "sigtimedwait"])
def test_a_request_that_meets_a_wait_for_signals(living, public_inquest, compiler, how):
    """As with `docker exec -u root` into a container whose init has another user."""
    program = shutil.copy(compiler.build("dump/signal_taker.c"), public_inquest.prefix)
    process = living(how, program=program, hook=public_inquest, user=UNPRIVILEGED)
    blind = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-perfmon"]
    assert "main" in process.dump(through=blind).threads[0].functions
    assert first_signal_taken(process, signal.SIGRTMAX) == signal.SIGRTMAX


def test_a_pending_stop_is_not_cancelled(living):
    process = living("block_urg", "hold_back_stop", asked=True)
    process.refusal()
    assert int(process.status("SigPnd"), 16) == 1 << signal.SIGTSTP - 1
    process.end_unharmed()


def test_a_tracer_does_not_get_the_hooks_child(living, compiler):
    process = living("-o/dev/null", "-f", compiler.build("living.c"), program="strace", asked=True)
    assert "children of every kind" in process.refusal()
    assert process.end_unharmed().stderr == ""


def test_a_filter_of_the_commands_own_says_nothing_of_anothers(living):
    process = living("napper", through=under_filter({"restart_syscall": "KILL_PROCESS"}))
    assert process.dump(through=under_filter({"acct": "TRAP"})).threads_in("nap")
    process.wait_for_states("S")
    process.end_unharmed()


def test_no_zombie_stays_when_threads_come_and_go(living, without_ptrace):
    """The signal that has the hook reap its child may go to a thread that is about to exit."""
    process = living("catch_chld", "load", "block_urg", rests=False)
    for _ in range(100):
        assert run([*without_ptrace, *process.dump_command("--symbolicate=off")]).status == 0
        wait_until(lambda: not process.children())
    process.end_unharmed()
