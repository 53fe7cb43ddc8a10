"""People write seccomp filters from the list of system calls in docs/hook.md."""

import re
from signal import SIGSEGV

import pytest
import seccomp

from harness import ROOT, run
from harness.sandbox import filter_step


def documented(*rows):
    text = (ROOT / "docs/hook.md").read_text()
    cells = [re.search(rf"^\| {row} \|(.*)", text, re.MULTILINE)[1] for row in rows]
    return set(re.findall(r"`(\w+)`", " ".join(cells)))


def calls_on_the_crash_path(trace):
    """From a signal's arrival, or in the hook's child from its start, up to any exec."""
    if arrival := re.search(r"^--- SIG(SEGV|RT_1) ", trace, re.MULTILINE):
        trace = trace[arrival.start():]
    elif '["inquest-backtracer"' not in trace:
        return set()
    return set(re.findall(r"^(\w+)\(", "".join(trace.partition("execve(")[:2]), re.MULTILINE))


@pytest.mark.parametrize("options", ["", "output-to=."])
def test_against_strace(inquest, crasher, tmp_path, options):
    steps = ["with_workers=2", "with_logging_handler=return", "null_write"]
    argv = inquest.preload(crasher, *steps, options=options)
    assert run(["strace", "-ff", "-o", "trace", *argv], cwd=tmp_path).status == -SIGSEGV
    seen = set().union(*(calls_on_the_crash_path(trace.read_text())
                         for trace in tmp_path.glob("trace.*")))
    assert documented("Every crash") <= seen <= documented("Every crash", "Some crashes")


def test_against_the_source():
    """For the paths that strace does not see taken."""
    source = "".join(path.read_text() for path in ROOT.glob("runtime-hook/*/*.c")
                     if path.parent.name not in ("state", "interpose", "api"))
    assert set(re.findall(r"\bSYS\(([a-z]\w+)", source)) <= documented(
        "Every crash", "Some crashes", "A live dump or the daemon, besides")


def test_a_filter_that_kills_for_mincore(crash, tmp_path):
    """As systemd's @system-service does. libunwind would call it as it starts."""
    step = filter_step(tmp_path, seccomp.KILL_PROCESS, "mincore")
    assert "main" in crash(step, "null_write").died_of(SIGSEGV).crashed.functions


def test_the_tools_leave_sigprocmask_to_libunwind():
    """It is linked to a function that does nothing."""
    assert [path.name for path in ROOT.glob("backtracer/**/*.[ch]")
            if re.search(r"\bsigprocmask\(", path.read_text())] == []
