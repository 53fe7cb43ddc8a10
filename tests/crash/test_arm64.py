"""What is particular to arm64: the link register, signatures, tags and the syndrome."""

import re
import struct
from signal import SIGBUS, SIGILL, SIGSEGV, SIGTRAP

import pytest

from harness import machine, marker, output_of, run
from hook.test_api import FRAME_POINTERS, link
from test_signals import require_core_files

pytestmark = pytest.mark.skipif(machine.CPU != "aarch64", reason="`make test-arm64` runs these")

NO_TABLES = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
DATA_ABORT, INSTRUCTION_ABORT, WRITE = 0x24 << 26, 0x20 << 26, 1 << 6


@pytest.mark.parametrize("syndrome, step, access", [
    (DATA_ABORT | WRITE, "null_write", "write"),
    (DATA_ABORT, "null_write", "read"),
    (INSTRUCTION_ABORT, "call_null", "execute"),
    (DATA_ABORT, "write_to=0xffff800000001000", None),
])
def test_the_syndrome_gives_the_access(crash, syndrome, step, access):
    assert crash(f"with_syndrome={syndrome}", step).died_of(SIGSEGV).signal.access == access


def test_a_tag_is_no_part_of_a_fault_address(crash):
    report = crash("write_to=0x2a00000000000010").died_of(SIGSEGV)
    assert (report.signal.address, report.cause.kind) == ("0x10", "null-dereference")


def test_a_core_keeps_the_tag(inquest, crasher, tmp_path):
    require_core_files()
    argv = [crasher, "write_to=0x2a00000000000010"]
    for command in argv, inquest.preload(*argv):
        assert run(["prlimit", "--core=unlimited", *command], cwd=tmp_path).status == -SIGSEGV
        [core] = tmp_path.iterdir()
        siginfo = struct.pack("iii4xQ", SIGSEGV, 0, 1, 0x2a00000000000010)
        assert b"IGISCORE\0\0\0\0" + siginfo in core.read_bytes()  # the note NT_SIGINFO
        core.unlink()


def test_a_misaligned_call(crash):
    report = crash("call_misaligned").died_of(SIGBUS)
    assert report.cause.kind == "bad-call" and "executable" not in report.cause.summary
    assert report.crashed.functions[1:3] == ["call_misaligned", "proceed"]


@pytest.mark.parametrize("address, kind", [("0x1000", "bad-call"),
                                           ("0x41414141414140", "wild-pointer")])
def test_a_bad_call_is_left_by_the_link_register(crash, address, kind):
    report = crash(f"jump_to={address}", memory="yes").died_of(SIGSEGV)
    assert report.cause.kind == kind and f"call to {address}" in report.cause.summary
    assert report.crashed.frames[1].place == marker("jump_to")
    assert report.crashed.functions[2:4] == ["proceed", "main"]


def test_a_damaged_return_address(crash):
    outcome = crash(f"return_flipping={1 << 50}")
    assert -outcome.status in (SIGSEGV, SIGILL)  # the second where the CPU faults on a signature
    report = outcome.died_of(-outcome.status)
    assert report.cause.kind == "wild-pointer" and "return address" in report.cause.summary


def test_udf_and_brk(crash, inquest, compiler):
    assert "compilers plant" in crash("illegal_instruction").died_of(SIGILL).cause.summary
    program = compiler.build("causes.cc", "-std=c++17")
    assert run(inquest.preload(program, "builtin_trap")).died_of(SIGTRAP).cause.kind == "trap"


def test_registers(crash):
    report = crash("known_registers").died_of(SIGILL)
    registers = report.crashed.registers
    assert report.architecture == "aarch64" and len(registers) == 34
    assert (registers.x19.value, registers.x28.value) == ("0xabcd", "0xfffffffffffffffe")
    assert registers.pc.value == report.crashed.frames[0].address


@pytest.mark.parametrize("flags, unwind", [([], "fast"), (NO_TABLES, "auto")], ids=["fast", "bare"])
@pytest.mark.parametrize("steps, functions", [
    (["first_byte"], ["store_at_once", "first_byte", "proceed", "main"]),
    (["truncated_file"], ["truncated_file", "proceed", "main"]),  # lr is stale
    (["at_depth=2", "null_write"], ["null_write", "proceed", "descend", "descend", "at_depth"]),
], ids=["leaf", "after-a-call", "deep"])
def test_frame_pointers_and_the_link_register(inquest, compiler, flags, unwind, steps, functions):
    program = compiler.build("crasher/*.c", *flags)
    thread = run(inquest.wrap(program, *steps, unwind=unwind, format="json")).report.crashed
    assert thread.functions[:len(functions)] == functions
    assert thread.functions[-1] == "_start"
    assert thread.frames[1].trust == "frame-pointer"


def test_frame_pointers_lead_through_a_signal_frame(crash):
    thread = crash("in_signal_handler", "null_write", unwind="fast").died_of(SIGSEGV).crashed
    assert thread.passes_through("null_write", "signal_handler", "in_signal_handler", "main")
    assert [frame.kind for frame in thread.frames].count("pc") == 2


def test_a_scan_finds_return_addresses(inquest, compiler):
    program = compiler.build("crasher/*.c", *NO_TABLES, "-fomit-frame-pointer")
    argv = inquest.preload(program, "at_depth=3", "without_frame_pointer", "null_write")
    thread = run(argv).died_of(SIGSEGV).crashed
    assert thread.passes_through("null_write", "descend", "at_depth", "main")
    assert thread.frame("at_depth").trust == "scan"


@pytest.mark.parametrize("scene", ["main", "thread"])
def test_captures_agree_with_glibc(compiler, inquest, scene):
    program = link(compiler, inquest, "api/captures.c", *FRAME_POINTERS)
    assert int(output_of([program, f"{scene} frame-pointers", 1]).split()[0]) > 9000


@pytest.mark.skipif(not (machine.EMULATED or machine.IN_GUEST),
                    reason="only an emulated machine makes claims")
def test_the_machine_is_what_it_claims(crash):
    """Or the other tests would pass with nothing to strip, or with small pages."""
    page_size, is_signed = re.findall(r"\d+", crash("describe_machine").stdout)
    assert int(page_size) == (65536 if machine.EMULATED == "large-pages" else 4096)
    assert int(is_signed) == (machine.EMULATED == "signed" or machine.IN_GUEST)
