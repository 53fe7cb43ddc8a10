"""The text report as people see it: presets, colour, folding, source, prefix and sanitize."""

import json
import os
import pty
import re
import shutil
import termios
from contextlib import suppress
from signal import SIGABRT, SIGSEGV

import pytest

from harness import Report, marker, output_of, run

COLOR = re.compile(r"\033\[[\d;]*m")
FRAME = re.compile(r"^[> ] #(\d+) ", re.M)


def on_terminal(argv, columns=80, status=-SIGSEGV, **arguments):
    """What a short report looks like there: nothing reads the terminal until the end."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    with open(ours, "rb", buffering=0) as screen:
        with open(theirs, "wb") as terminal:
            assert run(argv, stderr=terminal, **arguments).status == status
        shown = b""
        with suppress(OSError):  # how a terminal says that it was closed
            while data := screen.read(1 << 16):
                shown += data
    return shown.decode().replace("\r\n", "\n")


def text_of(argv, status=-SIGSEGV, **arguments):
    outcome = run(argv, **arguments)
    assert outcome.status == status
    return outcome.stderr


def parts_of(text):
    signs = {"threads": '"worker-', "registers": "\nRegisters", "images": "\nImages",
             "source": " | ", "addresses": "crasher+0x", "start-up": "__libc_start_main "}
    stacks = text.partition("\nRegisters")[0]
    return {part for part, sign in signs.items()
            if sign in (stacks if part in ("addresses", "start-up") else text)}


@pytest.mark.parametrize("options, parts", [
    ({}, {"threads", "registers", "images", "addresses", "start-up"}),
    ({"preset": "friendly"}, {"source"}),
    ({"preset": "medium"}, {"source", "registers", "images"}),
    ({"threads": "all", "source": "no", "preset": "friendly"}, {"threads"}),
    ({"source": "yes", "registers": "none", "images": "none", "threads": "crashed"},
     {"source", "addresses", "start-up"}),
])
def test_presets_and_what_overrides_them(inquest, crasher, options, parts):
    text = text_of(inquest.wrap(crasher, "with_workers=1", "null_write", **options))
    assert parts_of(text) == parts and "\033" not in text
    assert ("threads=all" in text) == ("preset" in options and "threads" not in parts)


@pytest.mark.parametrize("options, env, colored", [
    ({}, {}, True), ({}, {"NO_COLOR": ""}, True), ({}, {"NO_COLOR": "1"}, False),
    ({}, {"TERM": "dumb"}, False), ({"color": "no"}, {}, False),
    ({"color": "yes"}, {"NO_COLOR": "1"}, True),
])
def test_a_terminal_gets_the_friendly_report(inquest, crasher, options, env, colored):
    text = on_terminal(inquest.wrap(crasher, "with_workers=1", "null_write", **options), env=env)
    assert parts_of(COLOR.sub("", text)) == {"source"}
    assert bool(COLOR.search(text)) == colored


def test_json_on_a_terminal_is_full(inquest, crasher):
    text = on_terminal(inquest.wrap(crasher, "with_workers=1", "null_write", format="json",
                                    limit=2))
    report = Report.only_one_in(text)
    assert len(report.threads) == 2 and report.crashed.registers


@pytest.mark.sanitized
@pytest.mark.parametrize("preset", ["friendly", "full"])
def test_long_names_fit_a_terminal_and_the_own_frame_is_marked(inquest, compiler, preset):
    argv = inquest.wrap(compiler.build("catalog.cc"), preset=preset, color="no", registers="none")
    text = on_terminal(argv, status=-SIGABRT)
    stack = text[text.index("\nThread "):].split("\n\n")[0].splitlines()
    assert max(map(len, stack)) <= 80
    line = marker("catalog_count")[1]
    assert re.search(rf"^> #\d+ +Catalog<.*>::count\(.*\)\s+at .*catalog.cc:{line}:", text, re.M)
    assert ("raise" in text) == (preset == "full")


@pytest.mark.sanitized
def test_threads_with_one_stack_are_shown_once(inquest, crash, tmp_path):
    outcome = crash("with_workers=40", "null_write")
    workers = outcome.died_of(SIGSEGV).threads[1:]
    (tmp_path / "report").write_text(outcome.stderr)
    text = output_of([inquest.command, "show", tmp_path / "report"])

    listed = [int(tid) for tid in re.findall(r'^Thread (\d+) "worker', text, re.M)]
    groups = re.findall(r"^(\d+) threads with the same stack:(.*?)started by", text, re.M | re.S)
    for size, members in groups:
        ranges = re.findall(r"\s(\d+)(?:-(\d+))?", members)
        tids = [tid for first, last in ranges for tid in range(int(first), int(last or first) + 1)]
        assert len(tids) == int(size) and '"worker-*"' in members
        listed += tids
    assert sorted(listed) == sorted(worker.tid for worker in workers)
    stacks = {tuple(frame.address for frame in worker.frames) for worker in workers}
    assert text.count(" #0 ") == 1 + len(stacks)


@pytest.mark.sanitized
@pytest.mark.parametrize("limit", [3, 6, 64, "none"])
def test_folded_recursion_accounts_for_every_frame(inquest, crash, tmp_path, limit):
    outcome = crash("at_depth=200", "null_write", limit="none")
    total = len(outcome.died_of(SIGSEGV).crashed.frames)
    (tmp_path / "report").write_text(outcome.stderr)
    text = output_of([inquest.command, "show", f"--limit={limit}", "--top=1", tmp_path / "report"])
    numbers = [int(number) for number in FRAME.findall(text)]
    hidden = re.findall(r"(\d+) (?:more times|frames? omitted)", text)
    assert len(numbers) + sum(map(int, hidden)) == total > 200
    assert numbers[-1] == total - 1 and len(numbers) < (20 if limit == "none" else min(limit, 20))


@pytest.fixture
def fault_in(tmp_path):
    """Builds a program, in a home directory, whose third line is `line`."""
    def build(line):
        source = tmp_path / "ada/fault.c"
        source.parent.mkdir()
        source.write_bytes(b"int *volatile p;\r\nint main(void) {\r\n" + line + b"\r\n}")
        output_of(["clang", "-g", "-w", source, "-o", source.with_suffix("")])
        return source, source.with_suffix("")
    return build


@pytest.mark.sanitized
@pytest.mark.parametrize("line, shown, mark", [
    (b"\t*p\t= 1;", "    *p  = 1;", 8),
    ("/* é世 */ *p = 1;".encode(), "/* é世 */ *p = 1;", 13),
    (b"/* \033[2J\xff */ *p = 1;", r"/* \x1b[2J\xff */ *p = 1;", 21),
    (b" " * 900 + b"*p = 1;" + b";" * 9000, None, None),
], ids=["tabs", "wide", "escapes", "long"])
def test_the_mark_is_under_the_column(inquest, fault_in, line, shown, mark):
    _, program = fault_in(line)
    text = on_terminal(inquest.wrap(program, color="no"))
    code, marks = re.search(r" 3 \| (.*)\n +\| (.*)\n +4 \| }\n", text).groups()
    assert marks == " " * (mark or code.index("=")) + "^"
    assert code == shown if shown else re.fullmatch(r"\.\.\. +\*p = 1;+\.\.\.", code)


@pytest.mark.parametrize("change", ["newer", "fifo", "huge", "shorter", "gone"])
def test_source_that_cannot_be_trusted_is_left_out(inquest, fault_in, change):
    source, program = fault_in(b"*p = 1;")
    if change in ("fifo", "gone"):
        source.unlink()
    if change == "fifo":
        os.mkfifo(source)
    if change in ("huge", "shorter"):
        os.truncate(source, 1 << 36 if change == "huge" else 10)
    if change != "gone":
        os.utime(source, (0, program.stat().st_mtime + (1 if change == "newer" else -1)))
    text = text_of(inquest.wrap(program, preset="friendly"))
    assert "fault.c:3" in text and " | " not in text and "incomplete" not in text
    assert ("newer than the binary" in text) == (change == "newer")


@pytest.mark.sanitized
@pytest.mark.parametrize("format", ["text", "json"])
def test_sanitize_hides_the_home_directory_everywhere(inquest, fault_in, format):
    source, program = fault_in(b"*p = 1;")
    options = f"format={format},sanitize=yes,limit=/home/grace/x"
    text = text_of(inquest.preload(program, options=options), env={"HOME": str(source.parent)})
    assert "~/fault.c" in text and "/home/<user>/x" in text
    assert "/ada" not in text and "grace" not in text


def test_sanitize_holds_when_the_hook_reports_alone(inquest, crasher):
    text = text_of(inquest.wrap(crasher, "null_write", sanitize="yes", backtracer="/home/ada/x"))
    assert "cannot run" in text and "ada" not in text


@pytest.mark.parametrize("backtracer", ["", shutil.which("false")], ids=["report", "hook-alone"])
def test_every_line_has_the_prefix(inquest, crasher, backtracer):
    text = text_of(inquest.wrap(crasher, "with_workers=2", "null_write", prefix="a, %s\t ",
                                backtracer=backtracer))
    lines = text.splitlines()
    assert len(lines) >= 2 and ("no backtrace" in text) == bool(backtracer)
    assert all(line.startswith(r"a, %s\x09 ") and line.count("%s") == 1 for line in lines)


def test_the_mark_skips_the_panic_runtime_of_a_recent_rust(inquest, tmp_path):
    frames = [{"address": hex(number), "trust": "cfi", "function": function} for number, function
              in enumerate(["std::process::abort", "__rustc::__rust_start_panic", "shop::pay"], 1)]
    (tmp_path / "report").write_text(json.dumps(
        {"inquest": "1", "schema": 1, "signal": {"name": "SIGABRT"},
         "threads": [{"crashed": True, "frames": frames}]}))
    text = run([inquest.command, "show", tmp_path / "report"]).stdout
    assert re.findall(r"^> #\d+ +(\S+)", text, re.MULTILINE) == ["shop::pay"]


def test_the_crashed_thread_names_the_inlined_call_that_started_it(inquest, compiler):
    """Text has that thread out before the others have names. JSON waits for them all."""
    program = compiler.build("causes.cc", "-std=c++17")
    text, data = (run(inquest.wrap(program, "overflow_in_thread", format=name))
                  for name in ("text", "json"))
    origin = data.report.crashed.started_by
    place = rf"causes\.cc:{origin.line}:{origin.column}$"
    assert re.search(rf"started by .*{place}", text.stderr, re.MULTILINE)
