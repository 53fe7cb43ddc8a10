"""Processes that crash at the same moment into one file, directory or pipe."""

import fcntl
import os
import re
from contextlib import ExitStack
from signal import SIGSEGV

import pytest

from harness import Process, Report

PAGE = 4096


@pytest.fixture
def crash_together(inquest, crasher):
    """Returns the pids, and all that they wrote to one small pipe."""
    def crash(count, *steps, rival=None, **options):
        argv = inquest.wrap(crasher, *steps, "after_stdin_ends", "null_write",
                            deadline="25s", symbolicate="fast", **options)
        start_reader, start_writer = os.pipe()
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PAGE)
        with ExitStack() as stack, open(reader) as pipe:
            with open(start_reader), open(start_writer, "w"), open(writer, "w"):
                processes = [stack.enter_context(Process(argv, stdin=start_reader, stderr=writer))
                             for _ in range(count)]
                for process in processes:
                    process.wait_for_output()
                if rival:
                    stack.enter_context(Process(rival, stdout=writer))
            lines = []
            ended = 0
            while not (rival and ended == count) and (line := pipe.readline()):
                lines.append(line)
                ended += "end of report" in line
            assert [process.finish().status for process in processes] == [-SIGSEGV] * count
        return sorted(process.pid for process in processes), "".join(lines)
    return crash


def pids_in(text):
    return sorted(report.process.pid for report in Report.all_in(text))


def test_another_writer_splits_no_line(crash_together):
    rival = ["sh", "-c", "while echo '<rival>'; do :; done"]
    _, text = crash_together(2, "with_workers=40", rival=rival, registers="all", prefix="|")
    ours = [line for line in text.splitlines() if line != "<rival>"]
    assert len("".join(ours)) > 8 * PAGE
    assert "<rival>" in text[text.index("|"):]
    assert all(line.startswith("|") and "rival" not in line for line in ours)


@pytest.mark.parametrize("count", [2, 20])
def test_long_json_lines_on_one_pipe(crash_together, count):
    pids, text = crash_together(count, "with_workers=30", format="json")
    assert min(map(len, text.splitlines())) > 4 * PAGE
    assert pids_in(text) == pids


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("where", ["pipe", "file"])
def test_each_body_belongs_to_the_last_first_line_that_is_open(crash_together, tmp_path, where,
                                                               count):
    options = {"output_to": tmp_path / "log"} if where == "file" else {}
    pids, text = crash_together(count, "with_workers=3", **options)
    begun, ended = [], []
    for line in (text or (tmp_path / "log").read_text()).splitlines():
        if first := re.match(r"\*\*\* inquest: .* \(pid (\d+)\) crashed", line):
            begun.append(int(first[1]))
            assert len(begun) <= 2
        elif crashed := re.match(r"Thread (\d+) .*\(crashed\)", line):
            assert int(crashed[1]) == begun[-1]
        elif "end of report" in line:
            ended.append(begun.pop())
    assert sorted(ended) == pids


@pytest.mark.parametrize("count", [2, 20])
def test_one_file_each(crash_together, tmp_path, count):
    text, json, summary = (tmp_path / name for name in ["text", "json", "summary"])
    pids, stderr = crash_together(count, output_to=text, json_to=json, summary_to=summary)
    assert stderr == "" and pids_in(json.read_text()) == pids
    assert sorted(map(int, re.findall(r"\(pid (\d+)\) crashed", text.read_text()))) == pids
    assert text.read_text().count("end of report") == count
    assert summary.read_text().count("crashed: ") == 1


@pytest.mark.parametrize("count", [2, 20])
def test_one_directory(crash_together, tmp_path, count):
    pids, _ = crash_together(count, output_to=tmp_path, json_to=tmp_path)
    assert pids_in("".join(path.read_text() for path in tmp_path.glob("*.json"))) == pids
    assert sum("end of report" in path.read_text() for path in tmp_path.glob("*.txt")) == count


def test_pruning_at_once_never_takes_the_newest(crash_together, tmp_path):
    pruned = tmp_path / "pruned"
    pruned.mkdir()
    _, text = crash_together(20, format="json", json_to=pruned, keep=3)
    reports = sorted(Report.all_in(text), key=lambda r: (r.timestamp, f"{r.process.pid}."))
    assert not any(report.notes_with("keep-failed") for report in reports)
    left = pids_in("".join(path.read_text() for path in pruned.iterdir()))
    assert {report.process.pid for report in reports[-3:]} <= set(left)
    crash_together(1, json_to=pruned, keep=3)
    assert len(os.listdir(pruned)) == 3
