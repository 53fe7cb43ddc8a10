"""Go programs, with Go's own traceback as the oracle. GO names another release's `go` command."""

import fcntl
import os
import re
import shutil
import subprocess
from signal import SIGABRT, SIGQUIT

import pytest

from harness import PROGRAMS, Process, Report, output_of, run

pytestmark = pytest.mark.full

RUNTIMES = PROGRAMS / "runtimes"
GO = os.environ.get("GO", "go")
BUILDS = {
    "plain": [],
    "stripped": ["-ldflags=-s -w"],
    "pie": ["-buildmode=pie", "-ldflags=-s -w -buildid="],
    "libbugs.so": ["-buildmode=c-shared", "-ldflags=-s -w"],
    "libbugs.a": ["-buildmode=c-archive"],
    "busy": ["-ldflags=-s -w -buildid=", "../go_busy.go"],
    "busy-pie": ["-buildmode=pie", "../go_busy.go"],
}
CRASH = {"GOTRACEBACK": "crash", "GOMAXPROCS": "4"}
NIL = "runtime error: invalid memory address or nil pointer dereference"
STACK_ENDS = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack"}


@pytest.fixture(scope="session")
def build(shared_directory):
    def build_once(name):
        path = shared_directory / f"go-{name}"
        with open(shared_directory / "go.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                output_of([GO, "build", "-buildvcs=false", "-o", path, *BUILDS[name]], timeout=300,
                          cwd=RUNTIMES / "go_bugs",
                          env={"HOME": str(shared_directory), "GOPROXY": "off", "CC": "gcc",
                               "CGO_ENABLED": str(int("busy" not in name))})
        return path
    return build_once


@pytest.fixture
def crash(inquest):
    def run_bug(program, bug, **options):
        outcome = run(inquest.wrap(program, bug, format="json", **options), env=CRASH)
        outcome.died_of(SIGABRT)
        return outcome
    return run_bug


def own_calls(thread):
    """The frames of the package main, without the wrappers that Go's traceback leaves out."""
    return [(frame.function, frame.file, frame.line) for frame in thread.frames
            if re.match(r"main\.(?!.*gowrap)", frame.function or "")]


def calls_by_go(stderr):
    first = re.search(r"^goroutine [1-9].*\n((?:.+\n)+)", stderr, re.MULTILINE)[1]
    return [(function, file, int(line)) for function, file, line in
            re.findall(r"^(main\.\S+)\(.*\)\n\t(\S+):(\d+)", first, re.MULTILINE)]


def fault_of(report):
    """The frame where the crash began, with those that it lies in."""
    frames = report.crashed.frames
    return frames[next(i for i, frame in enumerate(frames) if frame.fault):]


def assert_sound(report):
    assert {note.code for note in report.notes or []} <= {"program-handler", "no-symbols",
                                                          "withheld"}
    for thread in report.threads:
        assert {frame.trust for frame in thread.frames if frame.source_language == "go"} <= {
            "context", "cfi"}


@pytest.mark.sanitized
@pytest.mark.parametrize("bug, function, kind, message", [
    ("nil", "main.inlinedLoad", "null-dereference", NIL),
    ("nil_call", "main.nilCall", "null-dereference", NIL),
    ("wild", "main.wildRead", "unmapped-access", "fault"),
    ("divide", "main.divide", "divide-by-zero", "runtime error: integer divide by zero"),
    ("index", "main.index", "panic", "runtime error: index out of range [5] with length 3"),
    ("string", "main.raise", "panic", "bad order"),
    ("error", "main.raise", "panic", "saving: disk full"),
    ("number", "main.raise", "panic", "main.code(42)"),
    ("struct", "main.raise", "panic", "a value of type main.account"),
    ("generic", "main.generic[...]", "panic", "of any type"),
    ("recovered", "main.raise", "panic", "later"),
    ("again", "main.inlinedLoad", "null-dereference", NIL + "\nand then: while cleaning up"),
    ("pass_on", "main.inlinedLoad", "null-dereference", NIL),
    ("callback", "main.inlinedLoad", "null-dereference", NIL),
    ("unlock", "main.unlock", "abort", "sync: unlock of unlocked mutex"),
    ("memory", "main.hoard", "out-of-memory", "out of memory"),
])
def test_a_goroutines_crash(build, crash, bug, function, kind, message):
    outcome = crash(build("stripped"), bug)
    report = outcome.report
    assert (report.cause.kind, report.abort_message) == (kind, message)
    assert next(frame.function for frame in fault_of(report)
                if frame.function.startswith("main.")) == function
    assert own_calls(report.crashed) == calls_by_go(outcome.stderr)
    assert report.crashed.functions[-1] == "runtime.goexit"
    assert_sound(report)

    unstripped = crash(build("plain"), bug).report
    assert own_calls(unstripped.crashed) == own_calls(report.crashed)
    assert unstripped.fingerprint == report.fingerprint


def test_a_fault_has_its_address_and_registers(build, crash):
    report = crash(build("stripped"), "nil").report
    assert report.cause.summary.endswith(" 0x8")
    inlined, caller = fault_of(report)[:2]
    assert inlined.inlined and caller.function == "main.nilRead" and caller.kind == "pc"
    assert caller.source_language == "go"
    registers = report.crashed.registers
    assert (registers.rip or registers.pc).value == caller.address


def test_concurrent_map_writes(build, crash):
    report = crash(build("stripped"), "map").report
    assert report.cause.summary == "fatal error: concurrent map writes"
    assert "main.scribble" in report.crashed.functions


def test_a_stack_overflow(build, crash):
    report = crash(build("stripped"), "overflow").report
    assert report.cause.kind == "stack-overflow"
    assert re.search(r"1\.0 MiB in \d+ turns of main\.recurse", report.cause.summary)
    assert fault_of(report)[0].function == "main.recurse"
    assert report.crashed.functions[-1] == "runtime.goexit"


@pytest.mark.parametrize("bug, kind", [
    ("c_null", "null-dereference"), ("c_bad_call", "bad-call"), ("c_abort", "abort")])
def test_a_crash_in_c(build, crash, bug, kind):
    report = crash(build("plain"), bug).report
    assert report.cause.kind == kind
    assert report.crashed.passes_through(bug, "runtime.asmcgocall", f"main._Cfunc_{bug}",
                                         "main.run", "runtime.goexit")
    assert not any("SIGQUIT" in note.text for note in report.notes or [])
    assert_sound(report)


def test_nested_callbacks(build, crash):
    report = crash(build("plain"), "callback_c_null").report
    turn = ["main.CalledBack", "runtime.cgocallback", "c_calls_back", "main._Cfunc_c_calls_back"]
    assert fault_of(report)[0].function == "c_null"
    assert report.crashed.passes_through("c_null", *turn, *turn, "main.run", "runtime.goexit")
    assert_sound(report)


def test_the_frames_of_c_that_a_panic_gave_up_are_marked_missing(build, crash):
    thread = crash(build("plain"), "callback").report.crashed
    assert "c_calls_back" not in thread.functions
    assert [frame.function for frame in thread.frames if frame.follows_gap] == [
        "runtime.cgocall"] * 2


def test_a_callback_on_a_thread_of_c(build, crash):
    report = crash(build("plain"), "c_thread").report
    assert report.crashed.passes_through("main.nilRead", "c_calls_back", "c_thread")
    assert_sound(report)


def test_a_signal_from_outside_is_not_the_relays(inquest, build):
    """On one CPU, the relay often ends before the first thread is back from starting it."""
    argv = ["taskset", "-c", str(min(os.sched_getaffinity(0))),
            *inquest.wrap(build("stripped"), "healthy", format="json")]
    for _ in range(20):
        with Process(argv, env=CRASH, stdin=subprocess.PIPE) as process:
            process.wait_for_output()
            process.send(SIGQUIT)
            report = process.finish().died_of(SIGABRT)
        assert report.cause.kind == "sent-signal"
        assert f"pid {os.getpid()}" in report.cause.summary


@pytest.fixture(params=["strip", "pie", "c-shared", "c-archive", "c-archive by lld"])
def other_build(request, build, compiler, tmp_path):
    if request.param == "pie":
        return build("pie")
    if request.param == "c-shared":
        return compiler.build("runtimes/go_host.c", build("libbugs.so"))
    if request.param == "strip":
        whole = build("plain")
    else:
        linker = ["-fuse-ld=lld"] if "lld" in request.param else []
        whole = compiler.build("runtimes/go_host.c", build("libbugs.a"), *linker)
    output_of(["strip", "-o", tmp_path / "stripped", whole])
    return tmp_path / "stripped"


def test_other_ways_to_build(other_build, crash):
    outcome = crash(other_build, "nil")
    assert outcome.report.cause.kind == "null-dereference"
    assert own_calls(outcome.report.crashed) == calls_by_go(outcome.stderr)
    assert_sound(outcome.report)


def test_show_adds_the_names(inquest, build, crash, tmp_path):
    (tmp_path / "debug").mkdir()
    program = shutil.copy(build("stripped"), tmp_path / "program")
    outcome = crash(program, "nil", symbolicate="off")
    assert not own_calls(outcome.report.crashed)
    shutil.move(program, tmp_path / "debug")
    (tmp_path / "log").write_text(outcome.stderr)
    shown = output_of([inquest.command, "show", "--format=json", f"--debug-dir={tmp_path}/debug",
                       tmp_path / "log"])
    assert own_calls(Report.only_one_in(shown).crashed) == calls_by_go(outcome.stderr)


@pytest.mark.parametrize("asked", [False, True], ids=["traced", "asked"])
def test_a_dump_through_callbacks(inquest, living, build, asked):
    process = living("healthy", program=build("plain"), hook=inquest, asked=asked, rests=False)
    [thread] = process.dump().threads_in("main.run")
    turn = ["main.CalledBack", "c_calls_back", "main._Cfunc_c_calls_back"]
    assert thread.passes_through(*turn, *turn, "main.run", "runtime.goexit")


def test_dumps_of_a_busy_program_without_cgo(living, build):
    process = living(program=build("busy"), hook=None, rests=False)
    for _ in range(20):
        report = process.dump()
        assert report.threads_in("main.main")
        assert {thread.functions[-1] for thread in report.threads if thread.frames} <= STACK_ENDS


def test_a_pie_without_cgo_loads_the_hook_and_dies_as_it_would_without(inquest, living, build):
    process = living(program=build("busy-pie"), hook=None, rests=False,
                     through=["env", "GOTRACEBACK=crash", f"LD_PRELOAD={inquest.hook}"])
    assert process.dump().threads_in("main.main")
    process.send(SIGQUIT)
    outcome = process.finish()
    assert outcome.status == -SIGABRT and "inquest:" not in outcome.stderr


@pytest.mark.parametrize("bug", ["nil", "nil_call", "wild", "divide", "index", "again", "callback",
                                 "unlock", "overflow", "c_null", "c_abort", "c_thread"])
def test_a_supervisor_needs_no_gotraceback(build, crash, inquest, bug):
    expected = crash(build("stripped"), bug).report
    outcome = run(inquest.wrap(build("stripped"), bug, supervise="yes", format="json"))
    assert outcome.status == run([build("stripped"), bug]).status
    report = outcome.report
    assert (report.cause.kind, report.abort_message) == (expected.cause.kind,
                                                         expected.abort_message)
    assert own_calls(report.crashed)[:10] == own_calls(expected.crashed)[:10]
    if not report.signal:
        assert report.fingerprint == expected.fingerprint


@pytest.mark.parametrize("env, status", [({}, 2), (CRASH, -SIGABRT)])
def test_a_supervised_program_without_cgo(inquest, shared_directory, env, status):
    program = shared_directory / f"go-static-{status}"
    output_of([GO, "build", "-ldflags=-s -w", "-o", program, RUNTIMES / "go_static.go"],
              timeout=300, env={"HOME": str(shared_directory), "CGO_ENABLED": "0"})

    def supervise(step):
        return run(inquest.wrap(program, step, supervise="yes", format="json"), env=env)
    for step, kind in ("nil", "null-dereference"), ("panic", "panic"), ("stuck", "deadlock"):
        outcome = supervise(step)
        assert (outcome.status, outcome.report.cause.kind) == (status, kind)
        assert step == "stuck" or own_calls(outcome.report.crashed) == calls_by_go(outcome.stderr)
    outcome = supervise("recover")
    assert (outcome.status, outcome.stderr) == (2, "")
