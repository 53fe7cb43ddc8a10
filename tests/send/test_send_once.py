"""Each report goes once and none is lost, whatever happens to the directory or the sender."""

import json
import shutil
import tempfile
import threading
from pathlib import Path
from signal import SIGKILL, SIGSEGV, SIGTERM

import pytest
from mock_tracker import KEY, Answer, MockTracker

from harness import Process, output_of, run, wait_until


@pytest.mark.sanitized
def test_once_for_each_tracker_whatever_the_key_or_the_file(send, spool, tracker):
    spool.add(3)
    shutil.copy(spool.files[0], spool.path / "copy.json")
    assert send(tracker.sentry).stdout == "sent 3 reports to Sentry\n"
    spool.files[1].rename(spool.path / "renamed.json")
    with (spool.path / "copy.json").open("a") as log:
        log.write(spool.add())
    spool.files[-1].unlink()
    assert send(tracker.sentry.replace(KEY, "rotated")).status == 0
    assert tracker.event_ids == spool.ids
    with MockTracker() as second:
        assert send(second.sentry).status == 0 and sorted(second.event_ids) == spool.ids


def test_a_report_without_an_id(send, spool, tracker):
    old = {key: value for key, value in spool.report.items() if key != "id"}
    (spool.path / "old.json").write_text(json.dumps(old))
    assert [send(tracker.sentry).status for _ in range(2)] == [0, 0]
    assert len(tracker.requests) == 1


def test_the_directory_reads_as_before(inquest, send, spool, tracker):
    def read():
        return [(outcome.status, outcome.stdout, outcome.stderr) for outcome in (
            run([inquest.command, command, "--format=json", "--symbolicate=off", spool.path])
            for command in ("show", "triage"))]

    spool.add(3)
    before = read()
    assert [status for status, _, _ in before] == [0, 0]
    tracker.answers = [Answer(), Answer(400), Answer(429)]
    assert send(tracker.sentry).status == 1
    assert read() == before


def test_marks_go_with_their_reports(crash, send, spool, tracker):
    for _ in range(3):
        report = crash("null_write", json_to=spool.path, keep=1, symbolicate="off").died_of(SIGSEGV)
        assert send(tracker.sentry).status == 0
        assert spool.marks() == [f"{report.id}.sent"]
    assert len(set(tracker.event_ids)) == len(tracker.requests) == 3
    next(spool.path.glob("*.json")).unlink()
    assert send(tracker.sentry).status == 0 and not spool.marks()


@pytest.mark.sanitized
def test_damaged_files_and_others(send, spool, tracker, tmp_path):
    whole = spool.add(cut=500, age=60)
    spool.add(cut=0, age=60)
    spool.add(2)
    (spool.path / "link.json").symlink_to(spool.files[3].rename(tmp_path / "outside"))
    (spool.path / "settings.json").write_text("{}")
    (spool.path / "inquest-1.txt").write_text("*** inquest: ")
    output_of(["mkfifo", spool.path / "pipe.json"])
    outcome = send(tracker.sentry)
    assert outcome.status == 3 and tracker.event_ids == [spool.ids[2]]
    assert all(file.name in line
               for file, line in zip(spool.files[:2], outcome.stderr.splitlines(), strict=True))
    outcome = send(tracker.sentry)
    assert (outcome.status, outcome.stderr) == (0, "")
    spool.files[0].write_text(whole)
    assert send(tracker.sentry).status == 0 and tracker.event_ids[1:] == [spool.ids[0]]


def test_a_report_that_is_still_being_written(send_line, spool, tracker):
    def finish_the_first(_):
        spool.files[0].write_text(whole)
        return Answer()

    whole = spool.add(cut=500, age=-2)
    spool.add()
    tracker.usual = finish_the_first
    assert run(send_line(tracker.sentry)).status == 0 and tracker.event_ids == spool.ids[::-1]


def test_a_kill_loses_nothing(send, send_line, spool, tracker):
    spool.add(3)
    tracker.answers = [Answer(), Answer(0, after=(release := threading.Event()))]
    with Process(send_line(tracker.sentry)) as sender:
        wait_until(lambda: len(tracker.requests) == 2)
        sender.send(SIGKILL)
        assert sender.finish().status == -SIGKILL
    release.set()
    assert send(tracker.sentry).status == 0
    assert tracker.event_ids == spool.ids[:2] + spool.ids[1:]
    assert spool.marks() == [f"{id}.sent" for id in spool.ids]


def test_two_senders_take_turns(send, send_line, spool, tracker):
    spool.add(5)
    tracker.answers = [Answer(after=(release := threading.Event()))]
    with Process(send_line(tracker.sentry, "--follow")):
        wait_until(lambda: tracker.requests)
        outcome = send(tracker.sentry, "--wait=0")
        assert outcome.status == 1 and "another sender" in outcome.stderr
        with Process(send_line(tracker.sentry)) as second:
            release.set()
            assert second.finish().status == 0
    assert tracker.event_ids == spool.ids


@pytest.mark.sanitized
def test_a_sidecar(crash, send_line, spool, tracker):
    tracker.answers = [Answer(401)]
    with Process(send_line(tracker.sentry, "--follow")) as sender:
        first = crash("null_write", json_to=spool.path, keep=1).died_of(SIGSEGV)
        sender.wait_for_output("sent 1")
        last = crash("null_write", json_to=spool.path, keep=1).died_of(SIGSEGV)
        sender.send(SIGTERM)
        assert sender.finish().status == 0
    assert tracker.event_ids == [first.id, first.id, last.id]
    assert spool.marks() == [f"{last.id}.sent"]


@pytest.mark.parametrize("hangs", [False, True])
def test_sigterm_ends_a_pause_or_a_request(send_line, spool, tracker, hangs):
    spool.add()
    release = threading.Event()
    tracker.answers = [Answer(429, headers={"Retry-After": 900}, after=release if hangs else None)]
    no_timeout = {"OTEL_EXPORTER_OTLP_TIMEOUT": "0"}
    with Process(send_line(tracker.otlp, "--follow"), env=no_timeout) as sender:
        wait_until(lambda: tracker.requests)
        sender.send(SIGTERM)
        outcome = sender.finish()
    release.set()
    assert outcome.status == 0 and "1 report left" in outcome.stderr and len(tracker.requests) == 1


def test_a_read_only_directory_and_an_unreadable_report(public_inquest, sandbox, shared_directory,
                                                        spool, tracker):
    spool.add(2)
    root = Path(tempfile.mkdtemp(dir=shared_directory))
    root.chmod(0o755)
    reports = shutil.copytree(spool.path, root / "crashes")
    (state := root / "state").mkdir()
    state.chmod(0o777)

    def send(*flags):
        return sandbox.run([public_inquest.command, "send", tracker.sentry, *flags, reports],
                           bwrap=["--bind", state, state])

    for outcome in send(), send("--follow"):
        assert outcome.status == 1 and "Read-only" in outcome.stderr and "--state" in outcome.stderr
    assert not tracker.requests
    for mode, status in (0, 1), (0o644, 0), (0, 1), (0o644, 0):
        (reports / spool.files[1].name).chmod(mode)
        outcome = send(f"--state={state}")
        assert outcome.status == status == ("Permission denied" in outcome.stderr)
    assert tracker.event_ids == spool.ids

    # What it could never read does not keep other reports' marks.
    (reports / "private.json").touch(mode=0)
    (reports / spool.files[0].name).unlink()
    assert send(f"--state={state}").status == 1
    assert [mark.stem for mark in state.rglob("*.sent")] == spool.ids[1:]


def test_a_full_directory(send, send_line, spool, tracker, tmp_path):
    assert send(tracker.sentry).status == 0
    spool.add()
    full = ["strace", "-o", tmp_path / "trace", "-e", "inject=openat:error=ENOSPC",
            "-P", f"{spool.ids[0]}.sending"]
    outcome = run([*full, *send_line(tracker.sentry)])
    assert outcome.status == 1 and "No space left" in outcome.stderr and not tracker.requests
    assert send(tracker.sentry).status == 0 and tracker.event_ids == spool.ids


def test_directories_that_share_a_state(inquest, send, spool, tracker, tmp_path):
    spool.add()
    (empty := tmp_path / "empty").mkdir()
    for directory in spool.path, empty, spool.path:
        output_of([inquest.command, "send", tracker.sentry, f"--state={tmp_path}", directory])
    assert tracker.event_ids == spool.ids


def test_no_directory(send, spool, tracker):
    spool.path.rmdir()
    outcome = send(tracker.sentry)
    assert outcome.status == 1 and "cannot read the directory" in outcome.stderr
