"""What every report holds, in JSON and in text."""

import os
import re
from datetime import datetime, timedelta, timezone
from signal import SIGILL, SIGSEGV

import pytest

from harness import elf, marker, run

pytestmark = pytest.mark.sanitized


def test_json_is_one_line_that_describes_the_process(crash, crasher):
    outcome = crash("null_write")
    report = outcome.died_of(SIGSEGV)
    assert outcome.stderr.count("\n") == 1 and outcome.stderr.endswith("}\n")
    assert (report.schema, report.kind) == (1, "crash")
    assert report.process == {"pid": outcome.pid, "name": "crasher", "executable": str(crasher)}
    assert (report.hostname, report.architecture) == (os.uname().nodename, os.uname().machine)
    assert report.signal.address == "0x10"
    assert "sender" not in report.signal and "notes" not in report
    written = datetime.fromisoformat(report.timestamp.replace("Z", "+00:00"))
    assert abs(datetime.now(timezone.utc) - written) < timedelta(minutes=5)


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["pie", "fixed"])
def test_images_and_offsets_identify_the_code(inquest, compiler, flags):
    program = compiler.build("crasher/*.c", *flags)
    report = run(inquest.preload(program, "first_byte")).died_of(SIGSEGV)
    top = report.crashed.frames[0]
    image = report.image_of(top)
    assert (image.path, image.build_id) == (str(program), elf.build_id(program))
    assert int(top.offset, 16) == elf.symbols(program)["store_at_once"]
    assert int(top.address, 16) - int(top.offset, 16) == (0 if flags else int(image.base, 16))


def test_registers_are_those_at_the_fault(crash):
    thread = crash("known_registers", memory="yes").died_of(SIGILL).crashed
    assert thread.registers.r12.value == "0x1234abcd"
    assert thread.registers.r15.value == "0xfffffffffffffffe"
    assert thread.registers.rip.value == thread.frames[0].address


def test_text_report(crash):
    outcome = crash("with_workers=1", "on_thread", "inlined_write", format="text")
    assert outcome.status == -SIGSEGV
    lines = outcome.stderr.splitlines()
    assert re.fullmatch(rf'\*\*\* inquest: crasher \(pid {outcome.pid}\) crashed: '
                        r'SIGSEGV in thread \d+ "victim" \*\*\*', lines[0])
    assert lines[-1].startswith("*** inquest: end of report")
    assert outcome.stderr.count("*** inquest:") == 2
    for function in "inner_inline", "outer_inline", "inlined_write", "worker_main", "main":
        file, line = marker(function)
        assert re.search(rf"\b{function}\b.*{file.name}:{line}\b", outcome.stderr)
