"""Runtimes that write a crash report of their own and then abort. The crash is still the fault."""

import re
from signal import SIGABRT

import pytest

from harness import PROGRAMS, marker, output_of, run
from harness.machine import by_cpu

pytestmark = pytest.mark.full

JDK = "/usr/lib/jvm/default-java"
FIDDLE = ('require "fiddle"; '
          'Fiddle::Function.new(Fiddle.dlopen(ARGV[0])["native_bug"], [], Fiddle::TYPE_VOID).call')


@pytest.mark.parametrize("runtime", ["jvm", "ruby"])
def test_the_cause_the_mark_and_the_registers_are_the_faults(inquest, compiler, tmp_path, runtime):
    argv = ["ruby", "-e", FIDDLE]
    if runtime == "jvm":
        output_of([f"{JDK}/bin/javac", "-d", tmp_path, PROGRAMS / "runtimes/Faults.java"])
        argv = [f"{JDK}/bin/java", "-XX:-UsePerfData", "Faults"]
    outcome = run(inquest.wrap(*argv, compiler.build_library("runtimes/native.c"), format="json"),
                  cwd=tmp_path)
    report = outcome.died_of(SIGABRT)
    assert report.cause.summary == \
        "null pointer dereference: `native_nowhere` is null in `*native_nowhere`"
    fault, = (frame for frame in report.crashed.frames if frame.fault)
    assert fault.place == marker("native_bug")
    assert report.crashed.registers[by_cpu(x86_64="rip", aarch64="pc")]["value"] == fault.address

    (tmp_path / "log").write_text(outcome.stderr)
    text = output_of([inquest.command, "show", tmp_path / "log"])
    assert re.findall(r"^> #\d+ +(\w+)", text, re.MULTILINE) == ["native_bug"]
