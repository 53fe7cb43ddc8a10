"""A cause comes from this crash: its first fault, whatever guards a stack, what was unloaded."""

import re
import shutil
from signal import SIGABRT, SIGBUS, SIGSEGV, SIGTRAP

import pytest

from harness import marker, run
from harness.machine import by_cpu

PC = by_cpu(x86_64="rip", aarch64="pc")


@pytest.fixture
def handled(inquest, compiler):
    def crash(*steps, format="json"):
        return run(inquest.wrap(compiler.build("causes/handlers.c"), *steps, format=format))
    return crash


def faulting_frame(report):
    frames = report.crashed.frames
    return next((frame for frame in frames if frame.fault), frames[0])


@pytest.mark.parametrize("during", ["nothing", "jumps", "repairs"])
@pytest.mark.parametrize("end, number", [("abort", SIGABRT), ("raise", SIGSEGV),
                                         ("return", SIGSEGV)])
def test_the_first_fault_wins_over_those_that_are_survived(handled, during, end, number):
    report = handled("fault", during, end).died_of(number)
    assert report.cause.summary == "null pointer dereference: `object` is null in `object[2]`"
    assert faulting_frame(report).place == marker("first_fault")
    assert report.crashed.registers[PC]["value"] == faulting_frame(report).address


def test_the_mark_is_at_the_fault_and_not_in_the_handler(handled):
    text = handled("fault", "jumps", "abort", format="text").stderr
    assert re.findall(r"^> #\d+ +(\w+)", text, re.MULTILINE) == ["read_field"]


def test_an_assertion_in_the_handler_of_a_fault_is_that_fault(handled):
    assert handled("fault", "asserts", "abort").died_of(SIGABRT).cause.kind == "null-dereference"


def test_an_assertion_in_the_handler_of_a_trap_is_a_bug_of_its_own(handled):
    report = handled("trap", "asserts", "abort").died_of(SIGABRT)
    assert report.cause.kind == "assertion" and not report.notes_with("program-handler")
    assert not any(frame.fault for frame in report.crashed.frames)
    assert report.crashed.registers[PC]["value"] == report.crashed.frames[0].address


@pytest.mark.parametrize("end, number", [("unhandled", SIGTRAP), ("abort", SIGABRT),
                                         ("raise", SIGTRAP), ("return", SIGTRAP)])
def test_a_trap_that_ends_its_function_is_in_that_function(handled, end, number):
    report = handled("trap", "nothing", end).died_of(number)
    assert report.cause.kind == "trap" and faulting_frame(report).function == "stop_here"
    functions = report.crashed.functions
    assert functions[functions.index("stop_here") + 1] == "main"


@pytest.mark.parametrize("frame_size", [100, 20_000])
@pytest.mark.parametrize("runner", ["thread", "fiber"])
@pytest.mark.parametrize("guard", ["inaccessible", "read-only", "hole", "empty-file", "light"])
def test_an_overflow_is_known_whatever_guards_the_stack(inquest, compiler, guard, runner,
                                                        frame_size):
    program = compiler.build("causes/overflows.c")
    outcome = run(inquest.wrap(program, guard, runner, frame_size, format="json"))
    if outcome.status == 77:
        pytest.skip("the kernel has no MADV_GUARD_INSTALL")
    report = outcome.died_of(SIGBUS if guard == "empty-file" else SIGSEGV)
    # The mapping is larger than the stack, so its size would be false.
    assert re.fullmatch(r"stack overflow: thread \d+ used up its stack in \d+ turns of descend",
                        report.cause.summary)


def test_the_turns_of_a_stack_that_was_cut_short_are_a_lower_bound(crash):
    report = crash("overflow_stack", max_memory="2M").died_of(SIGSEGV, incomplete=True)
    assert report.notes_with("memory") and report.cause.cut
    assert re.search(r" in at least \d+ turns of ", report.cause.summary)


@pytest.fixture
def plugins(compiler, tmp_path):
    library = compiler.build_library("causes/unloading.c", "-DLIBRARY")
    return [shutil.copy(library, tmp_path / name) for name in ["libfirst.so", "libother.so"]]


@pytest.mark.parametrize("how, kind", [("call", "bad-call"), ("on_thread", "bad-call"),
                                       ("read", "unmapped-access")])
@pytest.mark.parametrize("count", [1, 2])
def test_a_library_that_was_unloaded_is_named(inquest, compiler, plugins, how, kind, count):
    program = compiler.build("causes/unloading.c")
    report = run(inquest.wrap(program, how, *plugins[:count], format="json")).died_of(SIGSEGV)
    assert report.cause.kind == kind
    used = "entry()" if kind == "bad-call" else "*counter"
    assert report.cause.summary.endswith(f", which has been unloaded, in `{used}`")
    assert unloaded_name(report) in spellings(plugins[count - 1])


def unloaded_name(report):
    return re.search(r" in (.*), which has been unloaded", report.cause.summary)[1]


def spellings(path):
    """free() may write over the last seven bytes of the name."""
    return [str(path), *(str(path)[:len(str(path)) - lost] + "..." for lost in range(8))]


def test_an_unloaded_name_of_any_length_is_true_as_far_as_it_goes(inquest, compiler, plugins,
                                                                  tmp_path):
    program = compiler.build("causes/unloading.c")
    whole = 0
    for length in range(16):
        path = shutil.copy(plugins[0], tmp_path / f"lib{'x' * length}.so")
        report = run(inquest.wrap(program, "call", path, format="json")).died_of(SIGSEGV)
        assert unloaded_name(report) in spellings(path)
        whole += unloaded_name(report) == str(path)
    assert whole >= 8


def test_the_end_of_an_unloaded_name_is_not_taken_for_a_size(inquest, compiler, plugins, tmp_path):
    """With no cache, free() joins the block to the next, and so leaves its last word alone."""
    program = compiler.build("causes/unloading.c")
    for length in range(16):
        path = shutil.copy(plugins[0], tmp_path / f"lib{'x' * length}help.so")
        outcome = run(inquest.wrap(program, "call", path, format="json"),
                      env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"})
        assert unloaded_name(outcome.died_of(SIGSEGV)) == str(path)
