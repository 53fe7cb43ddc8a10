"""Unwind rules are used whatever register they count from, and whichever file they are in."""

from signal import SIGSEGV

import pytest

from harness import machine, run
from harness.workshop import FILE_BY_ID, LINK, SPLIT_OFF, build, calls_in, expected_calls

pytestmark = pytest.mark.sanitized
x86_only = pytest.mark.skipif(machine.CPU != "x86_64", reason="the program is x86-64 assembly")

ONLY_DEBUG_FRAME = build("-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables")


@x86_only
@pytest.mark.parametrize("flags", [[], ["-Wl,--no-eh-frame-hdr"]], ids=["memory", "file"])
@pytest.mark.parametrize("function", ["counts_from_r11", "returns_through_r9"])
def test_rules_that_use_a_scratch_register(inquest, compiler, function, flags):
    program = compiler.build("unwinding/by_hand.c", "-rdynamic", *flags)
    thread = run(inquest.preload(program, function)).died_of(SIGSEGV).crashed
    assert thread.functions[:4] == ["leaves_registers_alone", function, "calls_it", "main"]
    assert {frame.trust for frame in thread.frames[1:]} == {"cfi"}


@x86_only
@pytest.mark.parametrize("function", [
    "saves_by_move", "aligns_with_sp_in_register", "aligns_with_sp_on_stack", "aligns_as_gcc_does",
    "enters", "probes"])
def test_prologues_without_rules(inquest, compiler, function):
    program = compiler.build("unwinding/by_hand.c", "-rdynamic")
    thread = run(inquest.preload(program, function)).died_of(SIGSEGV).crashed
    assert thread.functions[:4] == ["crash", function, "calls_it", "main"]
    assert [frame.trust for frame in thread.frames[3:]] == ["cfi"] * 4


def test_rules_that_are_met_again_and_again(inquest, compiler):
    program = compiler.build("unwinding/mixed_recursion.c", "-O2")
    crash = run(inquest.preload(program, options="format=json,limit=none"))
    thread = crash.died_of(SIGSEGV).crashed
    assert thread.functions[:601] == ["realigned", "growing", "plain"] * 200 + ["main"]
    assert {frame.trust for frame in thread.frames[1:]} == {"cfi"}


def compress(how, file="app"):
    return f"objcopy --compress-debug-sections={how} {file}"


@pytest.mark.parametrize("commands", [
    [], [compress("zlib")], [compress("zlib-gnu")], [compress("zstd")], [SPLIT_OFF, LINK],
    [SPLIT_OFF, compress("zlib", "app.debug"), FILE_BY_ID],
], ids=["plain", "zlib", "zdebug", "zstd", "debuglink", "build-id"])
def test_debug_frame(workshop, commands):
    workshop.shell(ONLY_DEBUG_FRAME, *commands)
    report = workshop.crash(unwind="precise")
    assert calls_in(report) == expected_calls()


def test_debug_frame_in_the_cache(workshop, inquest):
    cache = workshop.directory / "cache"
    workshop.shell(ONLY_DEBUG_FRAME, f"{inquest.command} index --cache={cache} app", "strip app")
    assert workshop.crash(unwind="precise", cache="no").notes_with("no-unwind-info")
    assert calls_in(workshop.crash(unwind="precise", cache=cache)) == expected_calls()
