"""Why it died: a real crash for each kind of cause."""

import os
import re
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP

import pytest
import seccomp

from harness import PROGRAMS, Process, marker, run
from harness.machine import by_cpu

pytestmark = pytest.mark.sanitized

PLAIN = ["-U_FORTIFY_SOURCE", "-fno-stack-protector", "-fno-stack-clash-protection", "-std=c++17"]
ADDRESS = "0x[0-9a-f]+"
ARGUMENT_REGISTERS = by_cpu(x86_64=["rdi", "rsi", "rdx", "rcx"], aarch64=["x0", "x1", "x2", "x3"])


@pytest.fixture
def cause(inquest, compiler):
    def crash_by(*arguments, flags=(), **options):
        program = compiler.build("causes.cc", *PLAIN, *flags)
        return run(inquest.wrap(program, *arguments, format="json", **options))
    return crash_by


@pytest.mark.parametrize("kind, number, expected, summary", [
    ("null_read", SIGSEGV, "null-dereference", r"read of 0x28, in `\*\(char \*\)where`$"),
    ("null_write", SIGSEGV, "null-dereference", r"write to 0x10, in `\*\(char \*\)where`$"),
    ("null_call", SIGSEGV, "bad-call", "^call through a null pointer$"),
    ("data_call", SIGSEGV, "bad-call", f"^call to {ADDRESS} in .*, which is not executable$"),
    ("past_end", SIGSEGV, "unmapped-access", "8 bytes past the end of an anonymous mapping"),
    ("read_only", SIGSEGV, "protected-access", f"^read-only memory: write to {ADDRESS} in /"),
    ("guard", SIGSEGV, "protected-access", "^inaccessible .* 0 bytes past the end of"),
    ("wild_read", SIGSEGV, "wild-pointer", "access to 0xdeadbeefdeadbeef"),
    ("wild_string", SIGSEGV, "wild-pointer", "access to 0xdeadbeefdead"),
    ("wild_call", SIGSEGV, "wild-pointer", "call to 0xdeadbeefdeadbeef"),
    ("overrun", SIGSEGV, "wild-pointer", "return address on the stack was overwritten"),
    ("misaligned", SIGSEGV, "unknown", "is not aligned"),
    ("closed_file", SIGBUS, "unknown", "too short, or its storage is full"),
    ("divide", SIGFPE, "divide-by-zero", "integer division by zero"),
    ("divide_overflow", SIGFPE, "unknown", "overflowed"),
    ("byte_overflow", SIGFPE, "unknown", "overflowed"),
    ("byte_by_zero", SIGFPE, "divide-by-zero", "integer division by zero"),
    ("builtin_trap", SIGILL, "illegal-instruction", "__builtin_trap"),
    ("halt", SIGSEGV, "illegal-instruction", "only the kernel"),
    ("read_msr", SIGSEGV, "illegal-instruction", "only the kernel"),
    ("breakpoint", SIGTRAP, "trap", "breakpoint"),
    ("double_free", SIGABRT, "heap-corruption", "double free detected"),
    ("abort", SIGABRT, "abort", "aborted itself"),
    ("abort_in_catch", SIGABRT, "abort", "aborted itself"),
    ("terminate", SIGABRT, "abort", "no exception"),
    ("terminate_in_catch", SIGABRT, "uncaught-exception", "was called while handling int$"),
    ("pure_virtual", SIGABRT, "abort", "pure virtual"),
    ("unjoined_in_catch", SIGABRT, "abort", "without join"),
    ("overflow", SIGSEGV, "stack-overflow", r"of 8\.0 MiB in \d+ turns of p[io]ng -> p[io]ng$"),
    ("overflow_in_thread", SIGSEGV, "stack-overflow", r"of 8\.0 MiB in \d+ turns"),
    ("huge_frame", SIGSEGV, "stack-overflow", "needs 64 MiB more for one frame"),
])
def test_kinds(cause, kind, number, expected, summary):
    report = cause(kind).died_of(number)
    assert report.cause.kind == expected
    assert re.search(summary, report.cause.summary)


def test_the_access_and_the_overflowing_thread_are_named(cause):
    assert [cause(kind).report.signal.access for kind in ("null_read", "null_write", "null_call")] \
        == ["read", "write", "execute"]
    report = cause("overflow_in_thread").died_of(SIGSEGV)
    assert report.crashed.tid != report.process.pid
    assert f"thread {report.crashed.tid} used up" in report.cause.summary


@pytest.mark.parametrize("culprit", "023")
def test_an_overflow_among_neighbouring_stacks(cause, culprit):
    report = cause("overflow_among_threads", culprit, deadline="20s").died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow"
    assert f"thread {report.crashed.tid} used up its stack of 8.0 MiB in" in report.cause.summary


@pytest.mark.parametrize("kind, expected, summary", [
    ("overflow_in_coroutine", "stack-overflow", r"used up its stack in \d+ turns"),
    ("hidden_guard", "protected-access", "^inaccessible .* 8 bytes past the end of"),
])
def test_guards_that_are_no_mappings(cause, kind, expected, summary):
    outcome = cause(kind)
    if outcome.status == 77:
        pytest.skip("MADV_GUARD_INSTALL needs Linux 6.13")
    report = outcome.died_of(SIGSEGV)
    assert report.cause.kind == expected
    assert re.search(summary, report.cause.summary)


@pytest.mark.parametrize("kind", ["truncated", "truncated_deleted"])
def test_a_truncated_file_is_named(cause, tmp_path, kind):
    report = cause(kind, tmp_path / "table.db").died_of(SIGBUS)
    assert report.cause.kind == "truncated-file"
    assert f"offset 5000 of {tmp_path}/table.db, which is now 100 bytes" in report.cause.summary


@pytest.mark.parametrize("options", [{}, {"symbolicate": "off"}], ids=["named", "unnamed"])
def test_an_assertion_is_read_from_libc(cause, options):
    outcome = cause("assert", "1", **options)
    report = outcome.died_of(SIGABRT)
    assert report.cause == {"kind": "assertion", "summary": "assertion failed: value != 1"}
    assert report.abort_message == outcome.stderr.splitlines()[0]


@pytest.mark.parametrize("flag, message", [
    ("-fstack-protector-strong", "stack smashing detected"),
    ("-D_FORTIFY_SOURCE=2", "buffer overflow detected"),
])
def test_buffer_overflows(cause, flag, message):
    report = cause("overrun", flags=[flag]).died_of(SIGABRT)
    assert report.cause.kind == "buffer-overflow"
    assert message in report.abort_message


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"]], ids=["shared", "static"])
@pytest.mark.parametrize("kind, name", [
    ("out_of_range", "std::out_of_range"),
    ("bad_alloc", "std::bad_alloc"),
    ("derived", "shop::OutOfStock"),
    ("own_what", "shop::Refused"),
    ("filesystem", "std::filesystem::__cxx11::filesystem_error"),
    ("rethrown", "std::logic_error"),
    ("thrown_in_thread", "std::logic_error"),
    ("not_standard", "int"),
])
def test_an_exception_agrees_with_what_the_runtime_prints(cause, kind, name, flags):
    outcome = cause(kind, flags=flags)
    report = outcome.died_of(SIGABRT)
    printed = re.search(r"^  what\(\):  (.*)", outcome.stderr, re.MULTILINE)
    assert report.cause.kind == ("out-of-memory" if kind == "bad_alloc" else "uncaught-exception")
    assert bool(report.notes_with("throw-site-gone")) == (kind == "rethrown")
    assert (report.exception.type, report.exception.what) == (name, printed and printed[1])
    assert report.cause.summary.startswith(f"uncaught exception {name}")
    assert not report.notes_with("exception-message")


def test_a_message_that_what_may_not_return_is_noted(cause):
    report = cause("computed_what").died_of(SIGABRT)
    assert report.exception.what == "as constructed"
    assert report.notes_with("exception-message")


def test_a_rust_panic(inquest, compiler):
    program = compiler.build("panics.rs", "-Cpanic=abort")
    assert run(inquest.wrap(program, format="json")).died_of(SIGABRT).cause.kind == "panic"


@pytest.mark.parametrize("demangle", ["yes", "no"])
def test_a_rust_abort_is_no_panic(inquest, compiler, demangle):
    outcome = run(inquest.wrap(compiler.build("ledger.rs"), format="json", demangle=demangle))
    assert outcome.died_of(SIGABRT).cause.kind == "abort"


def test_a_refused_system_call_is_named(public_inquest, compiler, sandbox):
    argv = public_inquest.wrap(compiler.build("causes.cc", *PLAIN), "syscall", format="json")
    report = sandbox.run(argv, rules={"sync": seccomp.TRAP}).died_of(SIGSYS)
    assert (report.cause.kind, report.signal.syscall) == ("seccomp", "sync")


@pytest.mark.parametrize("number", [SIGSEGV, SIGABRT])
def test_a_sender_is_named(inquest, number):
    with Process(inquest.wrap("sh", "-c", "echo ready; read x", format="json"), stdin=-1) as shell:
        shell.wait_for_output()
        shell.send(number)
        report = shell.finish().died_of(number)
    with open("/proc/self/comm") as name:
        assert report.signal.sender == dict(pid=os.getpid(), uid=os.getuid(), name=name.read()[:-1])
    assert report.cause.kind == "sent-signal"


def test_a_thread_names_the_call_that_started_it(crash):
    report = crash("on_thread", "null_write").died_of(SIGSEGV)
    started_by = report.crashed.started_by
    assert (started_by.function, started_by.line) == ("start_thread", marker("start_thread")[1])
    assert report.threads_in("main")[0].started_by is None


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-static-libstdc++"]], ids=" ".join)
def test_a_std_thread_names_the_programs_own_call(cause, flags):
    started_by = cause("thrown_in_thread", flags=flags).died_of(SIGABRT).crashed.started_by
    source = (PROGRAMS / "causes.cc").read_text().splitlines()
    assert started_by.file.endswith("causes.cc")
    assert '"thrown_in_thread"' in source[started_by.line - 1]


def test_registers_say_where_they_point_and_not_what_is_there(cause):
    outcome = cause("registers")
    report = outcome.died_of(SIGSEGV)
    registers = report.crashed.registers
    assert [registers[name].points_to for name in ARGUMENT_REGISTERS] == \
        ["counters+0x8", f"stack of thread {report.process.pid}", "heap", "store"]
    assert b"hunter2".hex() not in outcome.stderr and "hunter2" not in outcome.stderr


def test_memory_is_shown_on_request(cause):
    registers = cause("registers", memory="yes").died_of(SIGSEGV).crashed.registers
    assert bytes.fromhex(registers[ARGUMENT_REGISTERS[2]].memory).startswith(b"hunter2\0")


def test_a_nameless_caller_of_terminate_is_not_said_to_have_caught(inquest, compiler):
    """Stripped, it cannot be told from the function that clang calls for a broken noexcept."""
    program = compiler.build("causes.cc", *PLAIN, "-s")
    report = run(inquest.wrap(program, "terminate_in_catch", format="json")).died_of(SIGABRT)
    assert report.cause.summary == "uncaught exception int"
