"""The crashed thread's stack is right, however the program got there."""

from signal import SIGABRT, SIGSEGV

import pytest

from harness import elf, marker, run
from harness.programs import RUST_LEGACY_NAMES

pytestmark = pytest.mark.sanitized


def test_plain_stack(crash):
    thread = crash("null_write").died_of(SIGSEGV).crashed
    frames = thread.frames[:3]
    assert [(frame.function, frame.place, frame.kind, frame.trust) for frame in frames] == [
        ("null_write", marker("null_write"), "pc", "context"),
        ("proceed", marker("proceed"), "return", "cfi"),
        ("main", marker("main"), "return", "cfi"),
    ]
    assert thread.functions[-1] == "_start"


def test_inlined_calls_are_frames(crash):
    frames = crash("inlined_write").died_of(SIGSEGV).crashed.frames[:3]
    assert [(frame.function, frame.place, frame.inlined) for frame in frames] == [
        ("inner_inline", marker("inner_inline"), True),
        ("outer_inline", marker("outer_inline"), True),
        ("inlined_write", marker("inlined_write"), None),
    ]
    assert [frame.column for frame in frames[1:]] == [5, 5]
    assert len({frame.address for frame in frames}) == 1


@pytest.mark.parametrize("kind", ["call_null", "call_data"])
def test_bad_call_has_its_caller_next(crash, kind):
    report = crash(kind).died_of(SIGSEGV)
    target, caller = report.crashed.frames[:2]
    assert (target.address, target.function) == (report.signal.address, None)
    assert (caller.function, caller.place) == (kind, marker(kind))
    assert report.crashed.functions[2:4] == ["proceed", "main"]


def test_fault_on_the_first_byte_of_a_function(crash, crasher):
    top, caller = crash("first_byte").died_of(SIGSEGV).crashed.frames[:2]
    assert int(top.offset, 16) == elf.symbols(crasher)["store_at_once"]
    assert (top.function, top.place) == ("store_at_once", marker("store_at_once"))
    assert caller.place == marker("first_byte")


def test_call_at_the_very_end_of_a_function(crash):
    thread = crash("noreturn_call").died_of(SIGSEGV).crashed
    assert thread.functions[:4] == ["never_returns", "noreturn_call", "proceed", "main"]
    assert thread.frames[1].place == marker("noreturn_call")


@pytest.mark.parametrize("place, callback", [("in_signal_handler", "signal_handler"),
                                             ("in_qsort", "compare_items")])
def test_fault_in_a_callback(crash, place, callback):
    thread = crash(place, "null_write").died_of(SIGSEGV).crashed
    assert thread.passes_through("null_write", callback, place, "main")
    assert thread.frame(place).place == marker(place)


def test_fault_in_the_vdso(crash):
    report = crash("in_vdso").died_of(SIGSEGV)
    assert "vdso" in report.image_of(report.crashed.frames[0]).path
    assert report.crashed.frame("in_vdso").place == marker("in_vdso")
    assert report.crashed.passes_through("in_vdso", "main")


def test_fault_under_a_library_from_dlopen(crash, compiler):
    plugin = compiler.build_library("plugin.c")
    report = crash(f"in_library={plugin}", "null_write").died_of(SIGSEGV)
    assert report.crashed.passes_through("null_write", "plugin_call", "in_library", "main")
    frame = report.crashed.frame("plugin_call")
    assert frame.place == marker("plugin_call")
    assert report.image_of(frame).path == str(plugin)


def test_fault_in_a_library_that_dlopen_is_loading(crash, compiler):
    plugin = compiler.build_library("plugin.c", "-DCRASH_AT_LOAD")
    thread = crash(f"in_library={plugin}").died_of(SIGSEGV).crashed
    assert thread.frames[0].place == marker("plugin_load")
    assert thread.passes_through("plugin_load", "in_library", "main")


@pytest.mark.parametrize("steps, outermost", [([], "main"), (["on_thread"], "thread_main")])
def test_endless_recursion_shows_both_ends(inquest, crasher, steps, outermost):
    argv = inquest.preload(crasher, *steps, "overflow_stack")
    thread = run(["prlimit", f"--stack={8 << 20}", *argv]).died_of(SIGSEGV).crashed
    assert len(thread.frames) == 64
    assert thread.functions[:47] == ["descend"] * 47
    assert thread.frames[47].omitted > 1000
    assert thread.passes_through("descend", "overflow_stack", outermost)


def test_cpp_names(inquest, compiler):
    shapes = compiler.build("shapes.cc")
    top, caller = run(inquest.preload(shapes)).died_of(SIGSEGV).crashed.frames[:2]
    assert top.function.startswith("geometry::Polygon<double>::operator[]")
    assert caller.function.startswith("geometry::measure")
    assert (top.place, caller.place) == (marker("polygon_side"), marker("polygon_measure"))


@pytest.mark.parametrize("flags, name", [
    (RUST_LEGACY_NAMES, "ledger::accounts::Account::withdraw"),
    (["-Csymbol-mangling-version=v0"], "<ledger::accounts::Account>::withdraw"),
], ids=["legacy", "v0"])
def test_rust_names(inquest, compiler, flags, name):
    thread = run(inquest.preload(compiler.build("ledger.rs", *flags))).died_of(SIGABRT).crashed
    assert thread.passes_through(name, "ledger::main", "main")
    assert thread.frame(name).place == marker("account_withdraw")
