"""Rare ways of handling signals, each of which once cost a report or changed a wait status."""

from signal import SIGABRT, SIGILL, SIGSEGV

import pytest

from harness import Report, run


@pytest.mark.parametrize("step", ["with_tiny_signal_stack", "after_escaped_abort"])
def test_an_abort_is_reported_and_stays_an_abort(crash, step):
    assert "call_abort" in crash(step, "call_abort").died_of(SIGABRT).crashed.functions


def test_sigsuspend_lets_a_blocked_fault_signal_in(crash):
    assert "sigsuspend" in crash("suspend_with_segv_pending").died_of(SIGSEGV).crashed.functions


def test_a_vfork_child_and_its_parent_crash_together(crash):
    outcome = crash("with_crashing_vfork_child", "call_abort")
    assert outcome.status == -SIGABRT
    assert sorted(report.signal.number for report in Report.all_in(outcome.stderr)) == \
        [SIGILL, SIGABRT]


def test_a_program_with_clangs_thread_sanitizer_starts(inquest, compiler):
    program = compiler.build("crasher/*.c", "-fsanitize=thread", cc="clang")
    if run([program]).status != 0:
        pytest.skip("this ThreadSanitizer does not run on this kernel's address layout")
    outcome = run(inquest.preload(program))
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "survived\n", "")
