"""What `inquest dump` shows, by ptrace and through the hook."""

import json
import os
import re
import signal

import pytest

from harness import PROGRAMS, Report, machine, marker, output_of, run, wait_until
from harness.living import every_way, hooked_ways


def by_name(report):
    return {thread.name: thread for thread in report.threads}


@every_way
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


@every_way
def test_single_thread_that_waits_for_itself(living, way):
    process = living("block_signals", "lock_twice", **way)
    report = process.dump()
    assert report.cause.kind == "deadlock" and "holds itself" in report.cause.summary
    assert report.threads[0].waits_for == process.pid


@every_way
@pytest.mark.parametrize("kind", ["normal", "recursive", "inheriting", "robust"])
def test_holder_of_a_mutex(living, way, kind):
    process = living(kind, "wait_for_main", **way)
    report = process.dump("--symbolicate=off")
    assert [thread.waits_for for thread in report.threads] == [None, process.pid]
    assert not report.cause


@hooked_ways
@pytest.mark.parametrize("kind", ["recursive", "robust"])
def test_cycle_of_other_kinds_of_mutex(living, way, kind):
    assert living(kind, "deadlock", **way).dump().cause.kind == "deadlock"


@every_way
def test_cycle_with_a_timed_wait_is_no_deadlock(living, way):
    process = living("timed", "deadlock", **way)
    for _ in range(2):  # the second finds a wait that was restarted
        report = process.dump()
        _, left, right = report.threads
        assert (left.waits_for, right.waits_for) == (right.tid, left.tid)
        assert not report.cause
        process.wait_for_states("S")


@every_way
def test_condition_variable_has_no_holder(living, way):
    report = living("condition", **way).dump()
    assert "await_condition" in by_name(report)["waiter"].functions
    assert not report.cause and not any(thread.waits_for for thread in report.threads)


@every_way
def test_picking_threads(living, way):
    process = living("idler", "deadlock", "idler", **way)
    main, idler, left, _, other_idler = process.tids()
    for flags, tids in ((["--thread=main"], [main]), (["--thread", str(left)], [left]),
                        (["--Thread=IDLER"], [idler, other_idler])):
        assert [thread.tid for thread in process.dump(*flags).threads] == tids
    assert "no such thread" in process.refusal("--thread=nobody")


@every_way
def test_options_shape_the_report(living, way):
    process = living("deadlock", **way)
    report = process.dump("--registers=all", "--symbolicate=off", "--limit=3", "--top=1")
    for thread in report.threads:
        assert thread.registers[machine.PC].value == thread.frames[0].address
        if machine.CPU == "x86_64":
            assert int(thread.registers.rflags.value, 16) & 2  # which is always set
        else:
            assert int(thread.registers.pstate.value, 16) & 0x1f == 0  # the mode of user code
        assert not any(thread.functions)
    assert [bool(frame.omitted) for frame in report.threads[0].frames] == [False, True, False]


@every_way
def test_text_is_safe_for_a_terminal(living, way):
    process = living("hostile_name", "deadlock", **way)
    text = run(process.dump_command("--preset=friendly")).stdout
    assert "deadlock" in text and "idle" in text and "lock_both" in text
    assert "[2J" in text and "\033" not in text and "\udcff" not in text


@every_way
def test_main_thread_has_exited(living, way):
    process = living("exit_main", **way)
    report = process.dump()
    assert len(report.threads) == 1 and "serve" in report.threads[0].functions
    process.end_unharmed()


@pytest.fixture
def bare(compiler, tmp_path):
    """A stripped living.c, and the directory that has the original."""
    program = compiler.build("living.c")
    output_of(["strip", "-o", tmp_path / "bare", program])
    return tmp_path / "bare", program.parent


@hooked_ways
def test_command_adds_symbols_that_the_process_lacks(living, way, bare):
    process = living(program=bare[0], **way)
    assert "serve" not in process.dump().threads[0].functions
    assert "serve" in process.dump(f"--debug-dir={bare[1]}").threads[0].functions


@hooked_ways
def test_paths_and_hostname_are_as_the_process_sees_them(living, way, bare, tmp_path):
    (tmp_path / "symbols").mkdir()
    script = f'mount --bind {bare[1]} {tmp_path}/symbols && hostname inside && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "--uts"]
    if run([*unshare, "true"]).status:
        pytest.skip("it needs user namespaces")
    process = living(program=bare[0], through=[*unshare, "sh", "-c", script, "sh"],
                     debug_dir=tmp_path / "symbols", **way)
    report = process.dump()
    assert "serve" in report.threads[0].functions
    assert report.hostname == "inside" or (os.getuid() and not report.hostname)


@hooked_ways
def test_process_that_hides_its_user(living, way, bare, tmp_path):
    process = living(program=bare[0], through=["env", f"HOME={tmp_path}"], sanitize="yes", **way)
    assert process.dump().process.executable == "~/bare"
    assert str(tmp_path) not in output_of(process.dump_command())


def test_a_trace_shows_what_the_hook_would(living, without_ptrace):
    process = living("deadlock", "idler", "receiver", "sigwaiter")
    reports = [json.loads(output_of([*through, *process.dump_command("--format=json")]))
               for through in ([], without_ptrace, [], without_ptrace)]
    for report in reports:
        del report["id"], report["timestamp"], report["elapsed_ms"]
        for thread in report["threads"]:
            del thread["cpu_ms"]
            for frame in thread["frames"]:
                if frame["kind"] == "pc":  # at the instruction that makes the call, or past it
                    frame.update(address=None, offset=None)
                    if frame.get("file", "").endswith(".S"):  # which are two lines there
                        del frame["line"]
        assert all("started_by" in thread for thread in report["threads"][1:])
        assert "libinquest" not in json.dumps(report)
        assert report["threads"] == reports[0]["threads"] and report == reports[0]


@hooked_ways
@pytest.mark.parametrize("compile_as", ["gcc -O0", "gcc -O2", "gcc -O2 -fno-omit-frame-pointer",
                                        "gcc -O0 -fstack-clash-protection", "clang -O0",
                                        "clang -O2 -fno-omit-frame-pointer"])
def test_stacks_of_threads_left_asleep_match_gdb(living, compiler, way, compile_as):
    cc, *flags = compile_as.split()
    process = living(program=compiler.build("dump/framed.c", *flags, cc=cc), **way)
    before = [process.status("voluntary_ctxt_switches", tid) for tid in process.tids()[1:]]
    report = process.dump()
    assert before == [process.status("voluntary_ctxt_switches", tid) for tid in process.tids()[1:]]
    assert not report.incomplete and not report.notes

    text = output_of(["gdb", "-nx", "-batch", "-p", process.pid, "-x", PROGRAMS / "gdb_stacks.py"])
    stacks = json.loads(re.search(r"^stacks (.*)", text, re.MULTILINE)[1])
    for thread in report.threads[1:]:
        assert [frame.address for frame in thread.frames if not frame.inlined] == [
            frame["address"] for frame in stacks[str(thread.tid)]
            if not frame["inlined"] and "runtime-hook" not in (frame["file"] or "")]
        assert thread.started_by.line == marker("framed-start")[1]
    fixed, varying = ({frame.trust for frame in thread.frames} for thread in report.threads[1:3])
    assert fixed == {"context", "cfi"}
    # On arm64, libc's wrapper has saved the frame pointer, so nothing needs a guess.
    assert machine.by_cpu(x86_64="scan" in varying, aarch64=varying == fixed)


@hooked_ways
@pytest.mark.parametrize("steps", ["catch_urg", "ignore_urg", "block_urg",
                                   "block_signals sigwaiter", "catch_everything idler"])
def test_program_never_sees_the_request_signal(living, way, steps):
    process = living(*steps.split(), **way)
    assert "serve" in process.dump().threads[0].functions
    process.end_unharmed()


def test_thread_that_blocks_the_stop_signal(living):
    report = living("deadlock", "block_stop_signal", "idler", "unblock_all", asked=True).dump()
    assert report.incomplete and report.notes_with("thread-not-stopped")
    assert "idle" in by_name(report)["idler"].functions


def test_process_that_cannot_take_the_request_signal(living):
    process = living("block_raw", asked=True)
    before = process.wakeups()
    assert "block SIGURG" in process.refusal("--deadline=none") and process.wakeups() == before
    process.asker = ()
    assert process.dump().threads_in("serve")
    process.end_unharmed()


def test_request_that_is_not_answered(living):
    process = living("steal_urg", asked=True)
    assert "did not answer" in process.refusal("--deadline=1500ms")
    process.asker = ()
    assert process.dump().threads_in("serve")


@every_way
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
    (["--", "1", "x"], "not a process id"), (["--thread"], "needs a value"),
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


@every_way
def test_stopped_process(living, way):
    process = living("idler", **way)
    process.send(signal.SIGSTOP)
    process.wait_for_states("T")
    if process.asker:
        assert "kill -CONT" in process.refusal()
    else:
        assert len(process.dump().threads) == 2
    process.wait_for_states("T")
    process.send(signal.SIGCONT)
    process.end_unharmed()
