"""An abort is explained by what this thread's libc or runtime said, and by nothing else."""

import re
import shutil
from signal import SIGABRT

import pytest

from harness import run
from harness.machine import CPU

pytestmark = pytest.mark.sanitized

SETTINGS = pytest.mark.parametrize("options", [{}, {"symbolicate": "off"}, {"unwind": "fast"}],
                                   ids=["named", "unnamed", "by frame pointers"])
# The compiler of the distribution, and a newer one if that is what the PATH has.
RUSTC = pytest.mark.parametrize("rustc", sorted({"/usr/bin/rustc", shutil.which("rustc") or
                                                 "/usr/bin/rustc"}))
RUNTIMES = {
    "libstdc++": ([], None),
    "stripped static libstdc++": (["-static-libstdc++", "-static-libgcc", "-s"], None),
    "libc++abi": (["-nostdlib++", "-l:libc++.so.1", "-l:libc++abi.so.1"], "clang++"),
}


@pytest.fixture
def abort(inquest):
    def crash(*argv, **options):
        outcome = run(["env", "RUST_BACKTRACE=0", *inquest.wrap(*argv, format="json", **options)])
        return outcome.died_of(SIGABRT), outcome.stderr
    return crash


@SETTINGS
@pytest.mark.parametrize("failure, kind", [("assert", "assertion"), ("free", "heap-corruption")])
def test_another_threads_message_is_not_taken(abort, compiler, failure, kind, options):
    report, printed = abort(compiler.build("last_words.c"), failure, "overtaken", **options)
    own, rivals = printed.splitlines()[:2]
    assert "stock == 12" in rivals
    assert (report.cause.kind, report.abort_message) == (kind, own)


@SETTINGS
def test_the_message_of_an_abort_that_was_survived_is_not_taken(abort, compiler, options):
    report, printed = abort(compiler.build("last_words.c"), "abort", "survived", **options)
    assert "stock == 12" in printed.splitlines()[0]
    assert (report.cause.kind, report.abort_message) == ("abort", None)


@pytest.mark.parametrize("failure, company", [("errno", "alone"), ("script", "alone"),
                                              ("errno", "reused"), ("assert", "reused")])
def test_an_assertion_of_another_form_or_with_no_copy_left(abort, compiler, failure, company):
    report, printed = abort(compiler.build("last_words.c"), failure, company)
    assert (report.cause.kind, report.abort_message) == ("assertion", printed.splitlines()[0])


@pytest.mark.parametrize("flags", [["-O0"], ["-Os"], ["-fno-pie", "-no-pie"]], ids=" ".join)
def test_an_overtaken_assertion_however_it_was_called(abort, compiler, flags):
    report, printed = abort(compiler.build("last_words.c", *flags), "assert", "overtaken")
    assert (report.cause.kind, report.abort_message) == ("assertion", printed.splitlines()[0])


@pytest.mark.parametrize("demangle", ["yes", "no"])
def test_a_programs_names_are_not_a_runtimes(abort, compiler, demangle):
    report, _ = abort(compiler.build("last_words.c", "-O0"), "abort", "alone", demangle=demangle)
    assert {"rust_panic", "__rust_start_panic", "__cxa_throw", "my__assert_fail",
            "door_call_terminate"} <= {*report.crashed.functions}
    assert report.cause == {"kind": "abort", "summary": "the program aborted itself"}


@pytest.fixture(params=RUNTIMES)
def throws(request, compiler):
    flags, cc = RUNTIMES[request.param]
    if cc and CPU != "x86_64":
        pytest.skip("libc++ is installed for the build machine's CPU alone")
    return compiler.build("throws.cc", *flags, cc=cc)


@pytest.mark.parametrize("how", ["plain", "many_keys", "own_handler", "rethrow", "noexcept"])
def test_an_uncaught_exception(abort, throws, how):
    report, _ = abort(throws, how)
    assert report.cause == {"kind": "uncaught-exception",
                            "summary": "uncaught exception std::runtime_error: no such port"}
    if how != "noexcept":
        assert bool(report.notes_with("throw-site-gone")) == (how == "rethrow")


def test_an_abort_in_a_catch_block_is_an_abort(abort, throws):
    report, _ = abort(throws, "abort_in_catch")
    assert (report.cause.kind, report.exception) == ("abort", None)


@pytest.mark.parametrize("demangle", ["yes", "no"])
def test_noexcept_has_unwound_the_throw_site(abort, compiler, demangle):
    report, _ = abort(compiler.build("throws.cc"), "noexcept", demangle=demangle)
    assert not any("parse" in name for name in report.crashed.functions if name)
    assert report.notes_with("throw-site-gone")


def last_panic(printed):
    """Its place and its message's first line, in the form of either age of Rust."""
    old = re.findall(r"panicked at '([^\n]*?)(?:\n.*?)?', (\S+:\d+:\d+)$", printed, re.M | re.S)
    new = re.findall(r"panicked at (\S+:\d+:\d+):\n(.*)", printed)
    return new[-1] if new else old[-1][::-1]


@RUSTC
@pytest.mark.parametrize("flags, kinds", [
    (["-Cpanic=abort"], ["index", "literal", "lines", "thread", "hook"]),
    (["-Cpanic=abort", "-Copt-level=3", "-Cstrip=symbols"], ["index", "literal", "thread"]),
    (["-Copt-level=0"], ["twice", "hook"]),
    pytest.param(["-Cpanic=abort", "-Copt-level=3", "-Clto", "--cfg=no_hook", "--edition=2021"],
                 ["index", "literal"], marks=pytest.mark.full),
], ids=["abort", "stripped", "unwind", "lto"])
def test_a_rust_panic_has_its_message(abort, compiler, rustc, flags, kinds):
    for kind in kinds:
        report, printed = abort(compiler.build("panics.rs", *flags, cc=rustc), kind)
        place, line = last_panic(printed.split('{"inquest"')[0])
        assert report.cause.kind == "panic"
        assert f"\npanicked at {place}:\n{line}\n" in f"\n{report.abort_message}\n"
        assert line in report.cause.summary


@RUSTC
@pytest.mark.parametrize("kind, message", [("callback", "callback got 2"), ("twice", "fuse 2 blew"),
                                           ("thread_callback", "callback got 2"),
                                           ("literal_callback", "no callbacks today")])
def test_a_panic_that_cannot_unwind_keeps_its_message(inquest, compiler, rustc, kind, message):
    program = compiler.build("panics.rs", "-Copt-level=0", cc=rustc)
    outcome = run(inquest.wrap(program, kind, format="json"))
    if "callback" in kind and "cannot unwind" not in outcome.stderr:
        pytest.skip('before 1.81, Rust unwinds through extern "C"')
    report = outcome.died_of(SIGABRT)
    assert message in report.abort_message.splitlines()
    assert report.cause.summary.startswith(f"Rust panic: {message}")


@RUSTC
def test_a_payload_that_is_no_message_is_left_out(inquest, abort, compiler, rustc):
    report, printed = abort(compiler.build("panics.rs", "-Cpanic=abort", cc=rustc), "data")
    assert report.cause.kind == "panic" and "hunter2" not in printed
    assert report.abort_message == f"panicked at {last_panic(printed)[0]}"
    unwinding = compiler.build("panics.rs", "-Copt-level=0", cc=rustc)
    assert "hunter2" not in run(inquest.wrap(unwinding, "data_callback", format="json")).stderr


@RUSTC
@pytest.mark.parametrize("options", [{}, {"symbolicate": "off"}], ids=["named", "unnamed"])
def test_a_payload_among_old_stack_addresses_is_left_out(abort, compiler, rustc, options):
    program = compiler.build("panics.rs", "-Copt-level=0", "-Cpanic=abort", cc=rustc)
    assert "hunter2" not in abort(program, "bytes", **options)[1]


@RUSTC
def test_stripped_panics_have_a_fingerprint_each(abort, compiler, rustc):
    program = compiler.build("panics.rs", "-Cpanic=abort", "-Copt-level=3", "-Cstrip=symbols",
                             cc=rustc)
    kinds = "index", "literal", "lines", "index"
    assert len({abort(program, kind)[0].fingerprint for kind in kinds}) == 3


@RUSTC
@pytest.mark.parametrize("options", [{}, {"symbolicate": "off"}], ids=["named", "unnamed"])
def test_a_panic_that_was_caught_is_not_the_cause(abort, compiler, rustc, options):
    program = compiler.build("panics.rs", "-Copt-level=0", cc=rustc)
    report, _ = abort(program, "survived", **options)
    assert (report.cause.kind, report.abort_message) == ("abort", None)


@RUSTC
@pytest.mark.parametrize("demangle", ["yes", "no"])
def test_rusts_allocation_failure(abort, compiler, rustc, demangle):
    program = compiler.build("panics.rs", "-Cpanic=abort", cc=rustc)
    report, printed = abort(program, "allocate", demangle=demangle)
    assert report.cause.kind == "out-of-memory"
    keeps_the_size = any("rust_oom" in name and "closure" in name
                         for name in report.crashed.functions if name)
    if demangle == "yes":
        assert report.abort_message == (printed.splitlines()[0] if keeps_the_size else None)
