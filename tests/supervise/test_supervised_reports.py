"""What a supervisor reports, and what it does not."""

import os
import resource
from pathlib import Path
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS

import pytest

from harness import Process, Report, run, wait_until
from harness.machine import CPU
from harness.process import children_of
from harness.sandbox import under_filter
from supervising import BUILDS, program, status_of, supervised  # noqa: F401

# flake8: noqa: F811


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", BUILDS)
def test_a_fault(supervised, kind):
    report = run(supervised("threads", "fault", kind=kind)).died_of(SIGSEGV)
    assert report.cause.kind == "null-dereference"
    assert report.cause.expression == "no_coupon->percent_off"
    assert (report.signal.address, report.signal.access) == ("0x8", "write")
    assert report.crashed.functions[:2] == ["fault", "main"]
    assert len(report.threads_in("meet_and_run")) == 3


@pytest.mark.parametrize("kind", ["static", "musl"])
@pytest.mark.parametrize("step, number, cause", [
    ("fail_assertion", SIGABRT, "assertion"), ("overflow", SIGSEGV, "stack-overflow")])
def test_other_causes(supervised, kind, step, number, cause):
    if (kind, step) == ("musl", "fail_assertion"):
        cause = "assertion abort"  # musl has no unwind tables that lead to __assert_fail
    report = run(supervised(step, kind=kind)).died_of(number)
    assert report.cause.kind in cause.split()
    assert step in report.crashed.functions


def test_a_static_libc_is_not_the_programs(supervised):
    report = run(supervised("fail_assertion")).died_of(SIGABRT)
    assert report.cause.summary == "assertion failed: no_coupon != NULL"
    assert report.crashed.frame("fail_assertion").culprit
    assert report.fingerprint == run(supervised("fail_assertion", kind="dynamic")).report.fingerprint


def test_script_frames_of_a_killed_program(inquest):
    script = "import os\ndef end(): os.kill(os.getpid(), 9)\nend()"
    outcome = run(inquest.wrap("/usr/bin/python3", "-c", script, supervise="yes", format="json"))
    assert outcome.died_of(SIGKILL).crashed.frame("end").language == "python"


def test_a_small_core(supervised, tmp_path):
    run(supervised("fault", core_to=tmp_path)).died_of(SIGSEGV)
    run(supervised("kill_self", core_to=tmp_path)).died_of(SIGKILL)
    core, = tmp_path.iterdir()
    assert core.read_bytes().startswith(b"\x7fELF")


def test_the_same_fingerprint_as_the_hooks(supervised, inquest, program):
    hooked = run(inquest.wrap(program("dynamic"), "fault", format="json")).report
    unhooked = inquest.wrap("env", "-u", "LD_PRELOAD", program("dynamic"), "fault",
                            supervise="yes", format="json")
    assert run(unhooked).died_of(SIGSEGV).fingerprint == hooked.fingerprint


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("handler, number", [("reraising_handler", SIGSEGV),
                                             ("aborting_handler", SIGABRT)])
def test_the_first_fault_wins(supervised, kind, handler, number):
    report = run(supervised("probe", handler, "fault", kind=kind)).died_of(number)
    assert report.cause.summary.endswith("`no_coupon->percent_off`")
    assert report.notes_with("program-handler")


@pytest.mark.parametrize("steps, status", [(["probe"], 0), (["exit_2"], 2),
                                           (["threads", "exit_2"], 2)])
def test_no_crash_no_report(supervised, steps, status):
    outcome = run(supervised(*steps))
    assert (outcome.status, outcome.stderr) == (status, "")


@pytest.mark.parametrize("options", [{"signals": "ABRT"}, {"enable": "no"}])
def test_a_crash_that_is_not_asked_for(supervised, options):
    outcome = run(supervised("fault", **options))
    assert (outcome.status, outcome.stderr) == (-SIGSEGV, "")


def test_threads_that_crash_together_after_main_has_ended(supervised):
    report = run(supervised("fault_on_threads")).died_of(SIGSEGV)
    assert report.crashed.functions[:2] == ["fault", "meet_and_run"]


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("step, number", [("fault", SIGSEGV), ("fail_assertion", SIGABRT)])
def test_one_report_when_the_supervisor_has_the_hook_too(supervised, inquest, kind, step, number):
    run(inquest.preload(*supervised(step, kind=kind))).died_of(number)


def test_one_report_under_two_supervisors(supervised, inquest):
    outcome = run(inquest.wrap(*supervised("fault"), supervise="yes", format="json"))
    assert outcome.died_of(SIGSEGV).crashed.functions[0] == "fault"


@pytest.mark.parametrize("way", ["in_child", "in_spawned"])
def test_a_descendant(supervised, way):
    outcome = run(supervised(way, "threads", "fault"))
    assert (outcome.status, outcome.stdout) == (0, f"child: {SIGSEGV:d}\n")
    assert len(outcome.report.threads) == 4


def test_after_an_exec_by_a_thread(supervised):
    report = run(supervised("threads", "exec_on_thread", "fault")).died_of(SIGSEGV)
    assert [thread.functions[0] for thread in report.threads] == ["fault"]


def test_unprivileged_and_not_dumpable(public_inquest, program, sandbox):
    argv = public_inquest.wrap(program(), "threads", "not_dumpable", "fault", supervise="yes",
                               format="json")
    report = sandbox.run(argv, rules={}).died_of(SIGSEGV)
    assert report.crashed.functions[:2] == ["fault", "main"]
    assert len(report.threads_in("meet_and_run")) == 3


def test_a_filter_that_kills(inquest, program):
    argv = [*under_filter({"epoll_create1": "KILL_PROCESS"}), program(), "threads",
            "wait_for_events"]
    report = run(inquest.wrap(*argv, supervise="yes", format="json")).died_of(SIGSYS)
    assert (report.cause.kind, report.signal.syscall) == ("seccomp", "epoll_create1")
    assert "wait_for_events" in report.crashed.functions


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_a_sigkill(supervised, kind):
    with Process(supervised("threads", "ready", "idle", kind=kind)) as process:
        process.wait_for_output()
        os.kill(process.children()[0], SIGKILL)
        report = process.finish().died_of(SIGKILL)
    assert report.cause.kind == "killed" and not report.memory and report.fingerprint
    assert len(report.threads_in("main")) == 1 and len(report.threads_in("meet_and_run")) == 3


def test_a_descendants_sigkill_is_routine(supervised):
    outcome = run(supervised("in_child", "kill_self"))
    assert (outcome.stdout, outcome.stderr) == (f"child: {SIGKILL:d}\n", "")


@pytest.mark.skipif(CPU != "x86_64", reason="this kernel does not show the call that it ended in")
def test_timeout_ends_itself_with_its_command(inquest):
    outcome = run(inquest.wrap("timeout", "-s", "KILL", "0.05", "sleep", "60", supervise="yes"))
    assert (outcome.status, outcome.stderr) == (-SIGKILL, "")


def test_an_overflow_that_leaves_a_handler_no_room(supervised):
    report = run(supervised("aborting_handler", "overflow")).died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow" and report.signal.address


def test_every_destination(supervised, tmp_path):
    for name in "text", "json":
        (tmp_path / name).mkdir()
    for _ in range(3):
        outcome = run(supervised("fault", format="text", output_to="text", json_to="json", keep=2,
                                 summary_to="summary", service="shop", variables="all"),
                      cwd=tmp_path)
        assert (outcome.status, outcome.stderr) == (-SIGSEGV, "")
    texts, copies = (sorted((tmp_path / name).iterdir()) for name in ("text", "json"))
    assert len(texts) == len(copies) == 2
    report = Report.only_one_in(copies[-1].read_text())
    assert report.service == "shop" and report.crashed.frame("main").variables
    assert report.id in texts[-1].read_text()
    assert (tmp_path / "summary").read_text().count("Cause: null pointer") == 1


def test_the_core_is_the_programs(supervised, program, tmp_path):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core" or \
            resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip("cores do not go to the working directory here")
    run(["sh", "-c", 'ulimit -c "$(ulimit -Hc)" && exec "$@"', "sh", *supervised("fault")],
        cwd=tmp_path).died_of(SIGSEGV)
    core, = tmp_path.iterdir()
    assert b"CORE\0" in core.read_bytes() and b"supervised\0" in core.read_bytes()[:4096]


@pytest.fixture
def stuck(supervised):
    """A crash whose report cannot be written, since stdout is a full pipe. Gives the three pids."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 20))
    processes = []

    def start(step, deadline):
        processes.append(Process(supervised("read_line", step, output_to="stdout",
                                            deadline=deadline), stdout=writer, stdin=-1))
        process = processes[0]
        wait_until(lambda: any(status_of(pid, "Name") == "supervised" for pid in living(process)))
        child, = process.children()
        process.child.stdin.close()
        wait_until(lambda: set(process.children()) - {child})
        return process, child, (set(process.children()) - {child}).pop()
    yield start
    for process in processes:
        process.__exit__(None, None, None)
    os.close(reader)
    os.close(writer)


def living(process):
    """Once the supervisor's trial of ptrace is over."""
    children = children_of(process.pid)
    return children if len(children) == 1 else []


def is_gone(pid):
    try:
        return status_of(pid, "State") == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("number, why", [(SIGSTOP, "deadline"), (SIGKILL, "making it died")])
def test_a_report_that_hangs_or_dies(stuck, number, why):
    process, child, reporter = stuck("fault", "2s")
    os.kill(reporter, number)
    outcome = process.finish()
    assert outcome.status == -SIGSEGV
    assert f"(pid {child}) died of SIGSEGV, and has no report" in outcome.stderr
    assert why in outcome.stderr


def test_a_killed_process_does_not_wait_for_its_report(stuck):
    _, child, reporter = stuck("kill_self", "none")
    wait_until(lambda: is_gone(child))
    assert not is_gone(reporter)


def test_a_held_process_dies_if_the_supervisor_does(stuck):
    process, child, _ = stuck("fault", "none")
    assert status_of(child, "State") == "t"
    process.send(SIGKILL)
    wait_until(lambda: is_gone(child))


def test_static_rust(inquest, compiler):
    program = compiler.build("panics.rs", "-Ctarget-feature=+crt-static", "-Cpanic=abort")
    report = run(inquest.wrap(program, "callback", supervise="yes", format="json")).died_of(SIGABRT)
    assert report.cause.kind == "panic"
    assert any(name.endswith("::main") for name in report.crashed.functions if name)


def test_run_suggests_the_flag(inquest, program):
    assert run(inquest.wrap(program())).stderr.endswith("; use --supervise\n")
