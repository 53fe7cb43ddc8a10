"""What `inquest dump` shows, through the hook and by ptrace."""

import os
import signal

import pytest

from harness import Report, marker, run, wait_until

both_ways = pytest.mark.parametrize("way", [{}, {"hook": None}], ids=["hook", "ptrace"])


def by_name(report):
    return {thread.name: thread for thread in report.threads}


@both_ways
@pytest.mark.sanitized
def test_deadlock_of_threads_that_block_all_signals(living, way):
    process = living("block_signals", "deadlock", **way)
    report = process.dump()
    assert (report.kind, report.cause.kind, report.incomplete) == ("dump", "deadlock", None)
    assert (report.process.pid, report.process.name) == (process.pid, "living")
    assert [thread.tid for thread in report.threads] == process.tids()
    main, left, right = report.threads
    assert main.passes_through("serve", "main") and not main.waits_for
    assert (left.waits_for, right.waits_for) == (right.tid, left.tid)
    assert left.frame("lock_both").place == marker("second-lock")
    process.end_unharmed()


@both_ways
def test_single_thread_that_waits_for_itself(living, way):
    process = living("block_signals", "lock_twice", **way)
    report = process.dump()
    assert report.cause.kind == "deadlock" and "holds itself" in report.cause.summary
    assert report.threads[0].waits_for == process.pid


@both_ways
@pytest.mark.parametrize("kind", ["normal", "recursive", "inheriting", "robust"])
def test_holder_of_a_mutex(living, way, kind):
    process = living(kind, "wait_for_main", **way)
    report = process.dump("--symbolicate=off")
    assert [thread.waits_for for thread in report.threads] == [None, process.pid]
    assert not report.cause


@pytest.mark.parametrize("kind", ["recursive", "robust"])
def test_cycle_of_other_kinds_of_mutex(living, kind):
    assert living(kind, "deadlock").dump().cause.kind == "deadlock"


@both_ways
def test_cycle_with_a_timed_wait_is_no_deadlock(living, way):
    process = living("timed", "deadlock", **way)
    for _ in range(2):  # the second finds a wait that was restarted
        report = process.dump()
        _, left, right = report.threads
        assert (left.waits_for, right.waits_for) == (right.tid, left.tid)
        assert not report.cause
        process.wait_for_states("S")


@both_ways
def test_condition_variable_has_no_holder(living, way):
    report = living("condition", **way).dump()
    assert "await_condition" in by_name(report)["waiter"].functions
    assert not report.cause and not any(thread.waits_for for thread in report.threads)


@both_ways
def test_picking_threads(living, way):
    process = living("idler", "deadlock", "idler", **way)
    main, idler, left, _, other_idler = process.tids()
    for flags, tids in ((["--thread=main"], [main]), (["--thread", str(left)], [left]),
                        (["--Thread=IDLER"], [idler, other_idler])):
        assert [thread.tid for thread in process.dump(*flags).threads] == tids
    assert "no such thread" in process.refusal("--thread=nobody")


@both_ways
def test_options_shape_the_report(living, way):
    process = living("deadlock", **way)
    report = process.dump("--registers=all", "--symbolicate=off", "--limit=3", "--top=1")
    for thread in report.threads:
        assert thread.registers.rip.value == thread.frames[0].address
        assert int(thread.registers.rflags.value, 16) & 2  # which is always set
        assert not any(thread.functions)
    assert [bool(frame.omitted) for frame in report.threads[0].frames] == [False, True, False]


@both_ways
def test_text_is_safe_for_a_terminal(living, way):
    process = living("hostile_name", "deadlock", **way)
    text = run(process.dump_command("--preset=friendly")).stdout
    assert "deadlock" in text and "idle" in text and "lock_both" in text
    assert "[2J" in text and "\033" not in text and "\udcff" not in text


@both_ways
def test_main_thread_has_exited(living, way):
    process = living("exit_main", **way)
    report = process.dump()
    assert len(report.threads) == 1 and "serve" in report.threads[0].functions
    process.end_unharmed()


def test_command_adds_symbols_that_the_process_lacks(living, inquest, compiler, tmp_path):
    program = compiler.build("living.c")
    assert run(["strip", "-o", tmp_path / "bare", program]).status == 0
    process = living(hook=None, through=[*inquest.wrap(), "sh", "-c", f"exec {tmp_path}/bare"])
    assert "serve" not in process.dump().threads[0].functions
    assert "serve" in process.dump(f"--debug-dir={program.parent}").threads[0].functions


@pytest.mark.parametrize("steps", ["catch_urg", "ignore_urg", "block_signals sigwaiter",
                                   "catch_everything idler"])
def test_program_never_sees_the_bell(living, steps):
    process = living(*steps.split())
    assert "serve" in process.dump().threads[0].functions
    process.end_unharmed()


def test_thread_that_blocks_the_stop_signal(living):
    report = living("deadlock", "block_stop_signal", "idler", "unblock_all").dump()
    assert report.incomplete and report.notes_with("thread-not-stopped")
    assert "idle" in by_name(report)["idler"].functions


def test_spare_signal_follows_a_bell_that_is_not_answered(living):
    assert living("steal_urg").dump().threads_in("serve")


@both_ways
def test_thread_that_is_stuck_in_the_kernel(living, way):
    process = living("vforker", rests=False, **way)
    wait_until(process.children)
    report = process.dump()
    assert report.incomplete and report.notes_with("thread-not-stopped")
    assert list(by_name(report)) == ["living", "vforker"] and report.threads_in("serve")
    os.kill(process.children()[0], signal.SIGKILL)
    process.wait_for_states("S")
    process.end_unharmed()


def test_dump_signal(living, tmp_path):
    output = tmp_path / "dumps"
    process = living("deadlock", dump_signal="USR2", dump="no", format="json", output_to=output)
    for count in 1, 2:
        process.send(signal.SIGUSR2)
        wait_until(lambda: output.exists() and output.read_text().count("\n") == count)
    process.end_unharmed()
    reports = Report.all_in(output.read_text())
    assert [(report.kind, report.cause.kind) for report in reports] == [("dump", "deadlock")] * 2


@pytest.mark.parametrize("arguments, message", [
    ([], "no process id"), (["12x"], "not a process id"), (["0"], "not a process id"),
    (["--", "1", "2"], "one process id"), (["--thread"], "needs a value"),
    (["--memory=yes"], "does not apply")])
def test_bad_usage(inquest, arguments, message):
    outcome = run([inquest.command, "dump", *arguments])
    assert outcome.status == 2 and message in outcome.stderr


def test_process_that_is_gone(living):
    process = living()
    process.send(signal.SIGKILL)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert "zombie" in process.refusal()
    process.finish()
    assert "no such process" in process.refusal()


def test_thread_id_in_place_of_a_process_id(living, inquest):
    process = living("idler")
    outcome = run([inquest.command, "dump", process.tids()[1]])
    assert outcome.status == 1 and f"whose process is {process.pid}" in outcome.stderr


def test_stopped_process(living):
    hooked, bare = living("idler"), living("idler", hook=None)
    for process in hooked, bare:
        process.send(signal.SIGSTOP)
        process.wait_for_states("T")
    assert "kill -CONT" in hooked.refusal()
    assert len(bare.dump().threads) == 2
    for process in hooked, bare:
        process.wait_for_states("T")
        process.send(signal.SIGCONT)
        process.end_unharmed()
