"""Each handled signal gets a report, and then kills as it would have without the hook."""

import os
import re
import resource
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP

import pytest

from harness import Process, marker, output_of, run
from harness.machine import EMULATED, by_cpu

ILLEGAL = by_cpu(x86_64="ILL_ILLOPN", aarch64="ILL_ILLOPN" if EMULATED else "ILL_ILLOPC")
FAULTS = [
    ("null_write", SIGSEGV, "SEGV_MAPERR"),
    ("truncated_file", SIGBUS, "BUS_ADRERR"),
    ("illegal_instruction", SIGILL, ILLEGAL),
    ("divide_by_zero", SIGFPE, "FPE_INTDIV"),
    ("call_abort", SIGABRT, "SI_TKILL"),
    ("breakpoint", SIGTRAP, by_cpu(x86_64="SI_KERNEL", aarch64="TRAP_BRKPT")),
    ("refused_syscall", SIGSYS, "SYS_SECCOMP"),
]
HANDLED = [number for _, number, _ in FAULTS]


@pytest.mark.sanitized
@pytest.mark.parametrize("kind, number, code", FAULTS)
def test_fault(crash, kind, number, code):
    outcome = crash(kind)
    report = outcome.died_of(number)
    assert (report.signal.name, report.signal.code) == (number.name, code)
    assert report.crashed.frame(kind).place == marker(kind)
    assert report.crashed.frame("main").place == marker("main")
    assert outcome.stdout == ""


@pytest.mark.parametrize("number", HANDLED, ids=lambda number: number.name)
def test_signal_sent_by_another_process(inquest, crasher, number):
    with Process(inquest.preload(crasher, "await_signal")) as process:
        process.wait_for_output()
        process.send(number)
        outcome = process.finish()
    report = outcome.died_of(number)
    assert report.signal.code == "SI_USER"
    assert (report.signal.sender.pid, report.signal.sender.uid) == (os.getpid(), os.getuid())
    assert "address" not in report.signal
    assert report.crashed.passes_through("await_signal", "main")
    assert outcome.stdout == "ready\n"


def test_healthy_program_runs_as_usual(crash):
    outcome = crash("with_workers=3", "on_thread", "in_signal_handler")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "survived\n", "")


def require_core_files():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern or pattern[0] in "|@" or "/" in pattern:
        pytest.skip(f"core_pattern does not write to the working directory: {pattern!r}")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("there is a hard limit on the size of core files")


def test_core_dump_shows_the_original_fault(inquest, crasher, tmp_path):
    require_core_files()
    argv = inquest.preload(crasher, "with_workers=2", "on_thread", "null_write")
    report = run(["prlimit", "--core=unlimited", *argv], cwd=tmp_path).died_of(SIGSEGV)

    [core] = tmp_path.iterdir()
    values = ("$_siginfo.si_signo, $_siginfo.si_code, $_siginfo._sifields._sigfault.si_addr, "
              "$pc, $_thread")
    seen = output_of(["gdb", "-nx", "-batch", "-readnever", crasher, core,
                      "-ex", rf'printf "fault %d %d %#lx %#lx %d\n", {values}'])
    assert f"fault {SIGSEGV.value} 1 0x10 {report.crashed.frames[0].address} 1\n" in seen
    assert re.search(rf"Current thread is 1 .*LWP {report.crashed.tid}\b", seen)
