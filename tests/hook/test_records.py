"""Annotations, journals and watchdogs, and the examples that use them."""

import os
import random
import re
import time
from signal import SIGABRT, SIGCONT, SIGSEGV

import pytest

from harness import Process, Report, marker, output_of, run
from harness.living import Living
from harness.report import Thread

JSON = {"INQUEST": "format=json"}


@pytest.fixture
def recorder(inquest, compiler):
    return compiler.build("api/recorder.c", f"-L{inquest.hook.parent}", "-linquest",
                          f"-Wl,-rpath,{inquest.hook.parent}")


def entries_of(journal):
    return [Thread(entry) for entry in journal.entries]


def show(inquest, tmp_path, text, *flags):
    (tmp_path / "log").write_text(text)
    return output_of([inquest.command, "show", *flags, tmp_path / "log"])


@pytest.mark.sanitized
def test_annotations_are_in_a_dump_a_printed_journal_and_a_crash(recorder):
    outcome = run([recorder, "annotations"], env=JSON)
    assert outcome.status == -SIGABRT
    reports = Report.all_in(outcome.stderr)
    assert [report.kind for report in reports] == ["dump", "dump", "crash"]
    for report in reports:
        assert report.annotations == {"empty": "", "kept": "a\n\033[2J", "x" * 63: "x" * 255}

    text = run([recorder, "annotations"]).stderr
    assert text.count("\nAnnotations\n  empty: \n  kept: a\\x0a\\x1b[2J\n  xxx") == 3


@pytest.mark.parametrize("taken", [0, 6, 7, 30])
def test_a_journal_keeps_its_first_entry_and_the_latest(recorder, taken):
    outcome = run([recorder, "custody", taken], env=JSON)
    report = outcome.died_of(SIGABRT)
    [journal] = report.journals
    first, *middle, last = entries = entries_of(journal)
    assert (journal.name, journal.omitted) == ("held", max(taken - 6, 0) or None)
    assert [entry.number for entry in entries] == [1, *range(2, taken + 3)[-7:]]
    assert (first.label, first.tid) == ("open", outcome.pid)
    assert first.frames[0].place == marker("journal-opened")
    assert last.label == "a label that is a good deal longer than a la..."
    for entry in middle:
        assert (entry.label, entry.frames[0].place) == ("taken", marker("journal-taken"))
        assert entry.tid != outcome.pid
    assert [held.name for held in Report.only_one_in(outcome.stdout).journals] == ["held"]


@pytest.mark.sanitized
def test_show_adds_symbols_to_journals(inquest, recorder, tmp_path):
    bare = run([recorder, "custody", 30], env={"INQUEST": "format=json,symbolicate=off"})
    assert not any(entries_of(bare.report.journals[0])[1].functions)
    [journal] = Report.only_one_in(show(inquest, tmp_path, bare.stderr, "--format=json")).journals
    assert entries_of(journal)[1].frames[0].place == marker("journal-taken")
    assert re.search(r'Journal "held", oldest first\n  1\. open, in thread \d+\n( {5}.*\n)+'
                     r'  \.\.\. 24 marks omitted\n  26\. taken, in thread \d+\n +#0 +take ',
                     show(inquest, tmp_path, bare.stderr))


@pytest.mark.sanitized
def test_a_stack_too_deep_for_an_entry_is_marked_as_cut(inquest, recorder, tmp_path):
    outcome = run([recorder, "deep_marks", 26], env=JSON)
    [journal] = outcome.died_of(SIGABRT).journals
    assert [(entry.label, entry.cut) for entry in journal.entries[-4:]] == [
        ("23", None), ("24", None), ("25", True), ("26", True)]
    assert show(inquest, tmp_path, outcome.stderr).count("... outer frames not recorded\n") == 2


@pytest.mark.sanitized
def test_the_dump_command_shows_journals_and_annotations(inquest, recorder):
    with Living(inquest, [recorder, "awaits_dump"]) as process:
        process.wait_for_output()
        report = process.dump()
        text = output_of(process.dump_command())
        process.child.stdin.close()
        assert process.finish().status == 0
    assert report.annotations == {"release": "1"}
    [journal] = report.journals
    assert entries_of(journal)[1].frames[0].place == marker("journal-taken")
    assert re.search(r'Journal "request".*2\. taken.*Annotations\n  release: 1', text, re.DOTALL)


def test_of_100000_journals_those_marked_last_are_shown(recorder):
    report = run([recorder, "many_journals", 100000], env=JSON).died_of(SIGABRT, incomplete=True)
    assert [journal.name for journal in report.journals] == ["oldest"] + ["other"] * 31
    assert report.notes_with("limit") == [
        "of 100000 journals held, only the 32 marked last are shown"]


def is_whole(text):
    return text == text[0] * (ord(text[0]) - ord("a") + 1)


def check_churn(journal):
    first, *rest = entries = entries_of(journal)
    assert first.label == "open"
    numbers = [entry.number for entry in entries]
    assert numbers == sorted(set(numbers)) and numbers[-1] <= len(entries) + (journal.omitted or 0)
    for entry in rest:
        assert is_whole(entry.label) and entry.functions[0] == "churn"


def test_a_crash_at_any_moment_of_a_mark_or_an_annotation(recorder):
    marks_seen = 0
    for microseconds in random.Random(1).sample(range(1, 5000), 60):
        report = run([recorder, "crash_in_churn", microseconds],
                     env={"INQUEST": "format=json,symbolicate=fast"}).died_of(SIGABRT)
        assert is_whole(report.annotations.churn)
        assert report.journals or microseconds % 3, "only another thread can take it away"
        for journal in report.journals or []:
            check_churn(journal)
            marks_seen += len(journal.entries) - 1
    assert marks_seen


def test_prints_and_forks_while_other_threads_record(recorder):
    outcome = run([recorder, "print_and_fork_in_churn"],
                  env={"INQUEST": "format=json,symbolicate=fast"})
    reports = Report.all_in(outcome.stderr)
    assert (outcome.status, len(reports)) == (0, 10)
    for report in reports:
        check_churn(report.journals[0])
        assert report.notes_with("records-unreadable") or is_whole(report.annotations.churn)


def test_a_fault_inside_a_mark(recorder):
    [journal] = run([recorder, "bad_label"], env=JSON).died_of(SIGSEGV).journals
    assert [entry.label for entry in journal.entries] == ["open"]


@pytest.mark.sanitized
@pytest.mark.parametrize("byte", [0, 0x41, 0xff])
def test_an_overwritten_journal_costs_the_report_nothing(recorder, byte):
    report = run([recorder, "overwritten_journal", byte], env=JSON).died_of(SIGABRT)
    assert "overwritten_journal" in report.crashed.functions
    assert bool(report.notes_with("records-unreadable")) == (byte == 0xff)


def test_example_of_a_crash_after_a_handoff(inquest):
    outcome = run([inquest.prefix / "obj/examples/handoff"], env=JSON)
    report = outcome.died_of(SIGSEGV)
    [journal] = report.journals
    assert [(entry.label, entry.tid) for entry in journal.entries] == [
        ("open", outcome.pid), ("queued", outcome.pid), ("dequeued", report.crashed.tid)]
    assert entries_of(journal)[0].passes_through("submit", "import_guest_order", "main")


def test_example_of_work_that_never_ran(inquest):
    outcome = run([inquest.prefix / "obj/examples/dropped"])
    assert outcome.status == 0
    assert re.search(r'dumped: a journal.*"send reply".*1\. open.* defer .*2\. peer is busy'
                     r'.* try_to_send .*3\. destroyed.* close_connection .*Images.*/dropped\n',
                     outcome.stderr, re.DOTALL)


@pytest.mark.sanitized
def test_one_report_for_each_stall_with_the_stack_that_is_stuck(recorder, tmp_path):
    outcome = run([recorder, "stalls"],
                  env={"INQUEST": f"output-to={tmp_path}/text,json-to={tmp_path}/json"})
    reports = Report.all_in((tmp_path / "json").read_text())
    assert (outcome.status, outcome.stderr, len(reports)) == (0, "", 2)
    for report in reports:
        assert (report.kind, report.stall.name) == ("stall", "loop") and report.stall.ms >= 200
        stalled, main = report.threads
        assert stalled.frame("stuck").place == marker("watchdog-stuck")
        assert main.tid == outcome.pid
        assert stalled.state and stalled.cpu_ms >= 0 and main.blocked_on.call
        assert report.annotations == {"release": "1"}
        assert [journal.name for journal in report.journals] == ["request"]
    assert (tmp_path / "text").read_text().count("stalled: loop has not beaten for") == 2


def test_only_the_stalled_thread_has_variables(recorder):
    outcome = run([recorder, "stalls"], env={"INQUEST": "format=json,variables=all"})
    report = Report.all_in(outcome.stderr)[0]
    stalled, main = report.threads
    assert outcome.status == 0 and not any(frame.variables for frame in main.frames)
    # On a loaded machine, its sleep can end first.
    assert stalled.frame("stall_twice").variables or report.notes_with("thread-not-stopped")


@pytest.mark.parametrize("use", ["no_stalls", "signalled"])
def test_a_healthy_program_is_left_alone(recorder, use):
    outcome = run([recorder, use])
    assert (outcome.status, outcome.stderr) == (0, "")


def test_being_suspended_is_no_stall(recorder):
    with Process([recorder, "suspended"]) as process:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        time.sleep(0.6)
        process.send(SIGCONT)
        outcome = process.finish()
    assert (outcome.status, outcome.stderr) == (0, "")


def test_a_forked_child_has_only_its_own_watchdogs(recorder):
    outcome = run([recorder, "forked"], env=JSON)
    assert (outcome.status, outcome.report.stall.name) == (0, "child's")
    assert outcome.report.process.pid != outcome.pid


def test_a_beat_makes_no_system_call(recorder):
    outcome = run(["strace", recorder, "beats"])
    assert outcome.status == 0
    assert re.search(r'write\(1, "first.*\nwrite\(1, "last', outcome.stderr)
