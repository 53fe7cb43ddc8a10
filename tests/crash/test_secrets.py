"""A default report has none of the program's data, by whichever way it could come."""

import itertools
import json
import re
import struct
from signal import SIGABRT, SIGSEGV

import pytest

from harness import Process, Report, output_of, run, wait_until
from harness.living import Living
from harness.machine import by_cpu

FIRST_ARGUMENT = by_cpu(x86_64="rdi", aarch64="x0")
FLAGS = by_cpu(x86_64="rflags", aarch64="pstate")
# Each is aligned as arm64 wants code to be, and far from where Linux maps anything.
EIGHT, SIX, FIVE = b"pw=Kq7!z", b"pw=Kq7", b"pw=Kq"
KEY = bytes.fromhex("9c1be407d2f8a391")


def number(secret):
    return hex(int.from_bytes(secret, "little"))


def assert_no_trace(secret, text):
    """Not even of three of its bytes, as text or in hex of either order."""
    text = re.sub(r'"build_id":"\w+"|\b[0-9a-f]{40}\b', "", text)
    for piece in (secret[at:at + 3] for at in range(len(secret) - 2)):
        for form in piece.decode("latin-1"), piece.hex(), piece[::-1].hex():
            assert form not in text
    assert str(int(number(secret), 16)) not in text


def held(outcome):
    return outcome.died_of(SIGSEGV).crashed.registers[FIRST_ARGUMENT]


def descriptions(thread):
    return [register.withheld for register in thread.registers.values()]


@pytest.mark.parametrize("value, description", [
    (number(EIGHT), "8 bytes of text"),
    (number(SIX), "6 bytes of text"),
    (number(FIVE), "5 bytes of text"),
    (number(b"pw=K"), "4 bytes of text"),
    (number(b"pw="), "3 bytes of text"),
    (number(b"pw"), "2 bytes of text, or a small number"),
    (number(b"pw" + b"\xff" * 6), "8 bytes of data"),
    (number(b"pwZZ"), "4 bytes of text"),
    (number(b"p[ZZ"), "4 bytes of text"),
    (number(KEY), "8 bytes of data"),
    (number(KEY[:3] + b"\x91" + b"\xff" * 4), "8 bytes of data"),
    ("0x1be407d2f8a3", "an address where nothing is mapped"),
    ("123456", "3 bytes of data"),
])
@pytest.mark.sanitized
def test_a_register_is_described_unless_memory_is_asked_for(crash, value, description):
    assert held(crash(f"fault_holding={value}")) == {"withheld": description}
    assert held(crash(f"fault_holding={value}", memory="yes")) == {"value": hex(int(value, 0))}


@pytest.mark.parametrize("value", [0, 97, 4096, 65535, 2**64 - 1, 2**64 - 4095, 2**32 - 22])
def test_small_numbers_and_the_flags_show(crash, value):
    outcome = crash(f"fault_holding={value}")
    assert held(outcome) == {"value": hex(value)}
    assert outcome.report.crashed.registers[FLAGS].value
    assert not outcome.report.notes_with("withheld")


@pytest.mark.parametrize("value, owner", [
    ("0xdeadbeef", "deadbeef"), ("0xffffffffdeadbeef", "deadbeef"), ("0xdeadbf07", "deadbeef"),
    ("0xa5a5a5a5a5a5a5a5", "jemalloc"), ("0x5a5a5a5a5a5a5a4a", "jemalloc"),
    ("0x5a5a5a5a", "jemalloc"), ("0xbebebebebebebec6", "ASan"), ("0xdddddddddddddde5", "CPython"),
    ("0x7f7f7f7f7f7f7f7f", "PostgreSQL"), ("0xfefefefefefefefe", "GCC"),
    ("0xaaaaaaaaaaaaaaaa", "Clang"),
])
@pytest.mark.sanitized
def test_poison_shows_and_is_named(crash, value, owner):
    register = held(crash(f"fault_holding={value}"))
    assert register.value == value and owner in register.poison


@pytest.mark.parametrize("value, owner", [("0xdeadbeef", "deadbeef marker"),
                                          ("0xdddddddddddddde5", "CPython")], ids=["low", "wild"])
def test_poison_is_named_in_the_cause(crash, value, owner):
    summary = crash(f"write_through={value}").died_of(SIGSEGV).cause.summary
    assert value in summary and owner in summary


@pytest.mark.parametrize("length", [3, 4, 7, 15, 24])
@pytest.mark.parametrize("format", ["json", "text"])
def test_a_crash_in_memcpy(crash, length, format):
    password = b"Kq7!zpw=Vx9#mr2&Lt5%hj8@"[:length]
    outcome = crash(f"copy_to_nowhere={password.decode()}", format=format)
    assert outcome.status == -SIGSEGV and "copy_to_nowhere" in outcome.stderr
    assert_no_trace(password, outcome.stderr)


@pytest.mark.parametrize("step, secret, kind", [
    ("write_through", EIGHT, "wild-pointer"), ("write_through", KEY, "wild-pointer"),
    ("write_through", SIX, "unmapped-access"), ("write_through", FIVE, "unmapped-access"),
    ("call_through", EIGHT, "wild-pointer"), ("call_through", SIX, "bad-call"),
    ("return_through", EIGHT, "wild-pointer"), ("return_through", SIX, "bad-call"),
], ids=lambda part: {EIGHT: "eight", SIX: "six", FIVE: "five", KEY: "key"}.get(part))
@pytest.mark.sanitized
def test_data_used_as_an_address_reaches_no_destination(crash, tmp_path, step, secret, kind):
    outcome = crash(f"{step}={number(secret)}", format="text", json_to=tmp_path / "json",
                    summary_to=tmp_path / "summary")
    copy, summary = (tmp_path / "json").read_text(), (tmp_path / "summary").read_text()
    assert outcome.status == -SIGSEGV and "Cause: " in summary
    assert_no_trace(secret, outcome.stderr + copy + summary)

    report = Report.only_one_in(copy)
    whole = crash(f"{step}={number(secret)}", memory="yes").died_of(SIGSEGV)
    assert report.cause.kind == whole.cause.kind == kind
    assert report.fingerprint == whole.fingerprint
    assert report.crashed.functions == whole.crashed.functions
    assert "withheld" not in json.dumps(whole)


def test_a_call_through_text_keeps_its_frame_and_its_caller(crash):
    report = crash(f"call_through={number(SIX)}").died_of(SIGSEGV)
    assert report.cause.summary == "call to <6 bytes of text>, where nothing is mapped"
    assert (report.signal.address, report.signal.withheld) == (None, "6 bytes of text")
    assert report.crashed.frames[0] == \
        dict(address="0x0", withheld="6 bytes of text", kind="pc", trust="context")
    assert report.crashed.functions[1:3] == ["call_through", "proceed"]
    assert "memory=yes" in report.notes_with("withheld")[0]


@pytest.mark.parametrize("ending, signal", [("abort", SIGABRT), ("raise", SIGSEGV)])
@pytest.mark.parametrize("step", ["write_through", "call_through"])
@pytest.mark.sanitized
def test_under_the_programs_own_handler(crash, ending, signal, step):
    outcome = crash(f"with_logging_handler={ending}", f"{step}={number(SIX)}")
    report = outcome.died_of(signal)
    assert "<6 bytes of text>" in report.cause.summary and report.notes_with("program-handler")
    assert step in report.crashed.functions
    assert_no_trace(SIX, outcome.stderr)


@pytest.mark.parametrize("page, kind", [(0x4b7770, "protected-access"),
                                        (0x4a7770, "unmapped-access")], ids=["in", "beside"])
@pytest.mark.sanitized
def test_a_short_text_that_hits_memory_is_not_placed(crash, page, kind):
    outcome = crash(f"with_page_at={page}", f"write_through={number(b'pwK')}")
    report = outcome.died_of(SIGSEGV)
    assert report.cause.kind == kind and "<3 bytes of text, or an address>" in report.cause.summary
    assert not re.search("past the end|before the start", report.cause.summary)
    assert held(crash(f"with_page_at={page}", f"fault_holding={number(b'pwK')}")) == \
        {"withheld": "3 bytes of text, or an address"}


@pytest.mark.parametrize("low, is_shown", [
    (b"\x08\x84\x71", True), (b"pw=", False), ("Äq".encode(), False), ("€".encode(), False),
    (KEY[2:6], False)], ids=["pointer", "ascii", "latin", "euro", "key"])
def test_data_over_the_low_bytes_of_a_pointer(crash, low, is_shown):
    page = 0x2000_0000_0000
    value = hex(page + int.from_bytes(low, "little"))
    report = crash(f"with_page_at={page}", f"write_through={value}").died_of(SIGSEGV)
    assert report.signal.address == (value if is_shown else None)


def test_code_shows_where_its_address_reads_as_text(inquest, compiler):
    program = compiler.build("bare_crash.c", "-no-pie", "-Wl,-Ttext=0x616140")
    report = run(inquest.wrap(program, format="json")).died_of(SIGSEGV)
    assert all(frame.image is not None for frame in report.crashed.frames)
    assert report.crashed.registers[by_cpu(x86_64="rip", aarch64="pc")].value.startswith("0x616")


def test_the_size_of_a_frame_does_not_tell(crash):
    report = crash(f"allocate_on_stack={number(b'pw=K')}").died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow"
    assert report.cause.summary.endswith("needs far more for one frame")


def test_a_use_after_munmap_keeps_its_address(crash):
    outcome = crash("use_after_munmap")
    report = outcome.died_of(SIGSEGV)
    assert report.signal.address == outcome.stdout.strip()
    verb = "write" if report.signal.access else "access"  # qemu does not say
    assert report.cause.summary == \
        f"unmapped memory: {verb} to {report.signal.address}, in `*used`"


def test_the_rule_without_proc(sandbox, public_inquest, crasher):
    def crash(step):
        return sandbox.run(public_inquest.preload(crasher, step), bwrap=["--tmpfs", "/proc"])

    outcome = crash(f"write_through={number(SIX)}")
    report = outcome.died_of(SIGSEGV)
    assert report.notes_with("no-proc") and report.signal.withheld == "6 bytes of text"
    assert report.crashed.registers[by_cpu(x86_64="rsp", aarch64="sp")].value
    assert_no_trace(SIX, outcome.stderr)
    assert held(crash("fault_holding=0x1be407d2f8a3")) == {"withheld": "6 bytes of data"}
    outcome = crash("use_after_munmap")
    assert outcome.died_of(SIGSEGV).signal.address == outcome.stdout.strip()


@pytest.mark.sanitized
def test_the_registers_of_a_dump(inquest, crasher):
    with Living(inquest, inquest.wrap(crasher, "on_thread", f"sleep_with={number(EIGHT)}")) as live:
        live.wait_for_output()
        live.wait_for_states("S")
        report = live.dump("--registers=all")
    assert "8 bytes of text" in descriptions(report.threads_in("sleep_holding")[0])
    assert_no_trace(EIGHT, json.dumps(report))


def test_the_registers_of_a_stall(inquest, crasher, tmp_path):
    copy = tmp_path / "json"
    with Process(inquest.wrap(crasher, "with_watchdog", f"sleep_with={number(EIGHT)}",
                              registers="all", json_to=copy)):
        wait_until(lambda: copy.exists() and copy.read_text().endswith("\n"))
    report = Report.only_one_in(copy.read_text())
    assert report.kind == "stall" and "8 bytes of text" in descriptions(report.threads[0])
    assert_no_trace(EIGHT, copy.read_text())


@pytest.mark.sanitized
def test_the_daemon_and_its_copy(inquest, crash, tmp_path):
    copy, socket = tmp_path / "json", tmp_path / "s"
    with Process([inquest.command, "serve", f"--socket={socket}", f"--json-to={copy}"]):
        wait_until(lambda: socket.exists() and not crash("null_write", socket=socket)
                   .report.notes_with("no-daemon"))
        outcome = crash(f"call_through={number(SIX)}", socket=socket, backtracer="/bin/false")
        wait_until(lambda: "bad-call" in copy.read_text())
    assert outcome.died_of(SIGSEGV).signal.withheld == "6 bytes of text"
    assert_no_trace(SIX, outcome.stderr + copy.read_text())


@pytest.mark.sanitized
def test_the_heap_does_not_place_a_withheld_register(inquest, compiler):
    program = compiler.build("crasher/*.c", "-no-pie")
    steps = f"with_freed_block_at={number(b'pwK')}", f"fault_holding={number(b'pwK')}"

    def dangling(memory):
        argv = inquest.wrap(program, *steps, format="json", heap="yes", memory=memory)
        report = run(["setarch", "-R", *argv]).died_of(SIGSEGV)
        return [use.register for use in report.heap.summary.dangling]

    assert FIRST_ARGUMENT in dangling("yes") and FIRST_ARGUMENT not in dangling("no")


def test_a_step_that_is_abandoned_discloses_nothing(inquest, crasher, tmp_path):
    argv = inquest.wrap(crasher, f"call_through={number(SIX)}", format="json", symbolicate="off",
                        backtracer=inquest.prefix / "obj/failing-backtracer")
    plan, layout = tmp_path / "allocation-plan", struct.Struct("3Q")  # as in failing_malloc.c
    unexamined = 0
    for failing in itertools.count(1):
        plan.write_bytes(layout.pack(failing, failing, 0))
        outcome = run(argv, cwd=tmp_path)
        assert outcome.status == -SIGSEGV
        assert_no_trace(SIX, outcome.stderr)
        unexamined += "not examined" in outcome.stderr
        if layout.unpack(plan.read_bytes())[2] < failing:
            break
    assert unexamined, "no failure came between a value and its verdict"


@pytest.mark.parametrize("step", [f"call_through={number(SIX)}", "write_through=0xdeadbeef"])
@pytest.mark.sanitized
def test_show_keeps_descriptions_and_names(inquest, crash, tmp_path, step):
    outcome = crash(step, format="text", json_to=tmp_path / "json")
    stored = Report.only_one_in((tmp_path / "json").read_text())
    again = Report.only_one_in(
        output_of([inquest.command, "show", "--format=json", tmp_path / "json"]))
    assert (again.signal, again.threads) == (stored.signal, stored.threads)
    text = output_of([inquest.command, "show", tmp_path / "json"])
    marked = [line for line in outcome.stderr.splitlines() if re.search("<|deadbeef", line)]
    assert outcome.status == -SIGSEGV and len(marked) > 2 and set(marked) <= set(text.splitlines())


@pytest.mark.sanitized
def test_show_opens_a_report_with_raw_values_whole(inquest, tmp_path):
    raw = number(SIX)
    (tmp_path / "json").write_text(json.dumps({
        "inquest": "0.1.0", "schema": 1, "kind": "crash", "process": {"pid": 7},
        "signal": {"number": 11, "address": raw},
        "threads": [{"tid": 7, "crashed": True, "registers": {"rax": {"value": raw}},
                     "frames": [{"address": raw, "kind": "pc", "trust": "context"}]}]}))
    for format in "text", "json":
        text = output_of([inquest.command, "show", f"--format={format}", tmp_path / "json"])
        assert text.count(raw[2:]) == 3 and "withheld" not in text
