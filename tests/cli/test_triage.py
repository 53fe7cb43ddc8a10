"""`inquest triage` and `show --fingerprint`: a fleet's reports, grouped into bugs."""

import fcntl
import functools
import json
import os
import pty
import re
import struct
import subprocess
import tempfile
import termios
import unicodedata
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness import marker, output_of, run

pytestmark = pytest.mark.sanitized

STEPS = ("null_write", "overflow_stack", "call_null")


@pytest.fixture
def builds(inquest, compiler, shared_directory):
    """The debug files of two builds, and {(build, step): the report of its stripped binary}."""
    return crash_builds(inquest.command, compiler, shared_directory)


@functools.cache
def crash_builds(command, compiler, shared_directory):
    home, reports = Path(tempfile.mkdtemp(dir=shared_directory)), {}
    (home / "debug").mkdir()
    for level in ("-O0", "-O2"):
        output_of(["cp", compiler.build("crasher/*.c", level), home / "debug" / level[1:]])
        output_of(["strip", "-o", home / "shop", home / "debug" / level[1:]])
        for step in STEPS:
            outcome = run([command, "run", "--format=json", home / "shop", step])
            reports[level, step] = outcome.stderr
    return home / "debug", reports


@pytest.fixture
def like(builds):
    """Another crash like a real one. A label of None is left out."""
    def make(step="null_write", day=1, build="-O2", **labels):
        report = {**json.loads(builds[1][build, step]), "id": uuid.uuid4().hex,
                  "timestamp": f"2026-03-{day:02}T12:00:00.000Z", **labels}
        return {key: value for key, value in report.items() if value is not None}
    return make


def compact(report):
    return report if isinstance(report, str) else json.dumps(report, separators=(",", ":"))


@pytest.fixture
def command(inquest, builds, tmp_path):
    def make(name, reports, *flags):
        log = tmp_path / "fleet.log"
        log.write_text("".join(f"{compact(report)}\nGET / 200\n" for report in reports))
        return [inquest.command, name, f"--debug-dir={builds[0]}", *flags, log]
    return make


@pytest.fixture
def bugs(command):
    def triage(reports, *flags, **arguments):
        lines = output_of(command("triage", reports, "--format=json", *flags), **arguments)
        return [json.loads(line) for line in lines.splitlines()]
    return triage


def on_terminal(argv, columns=80, rows=24, stream="stdout"):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    with subprocess.Popen(argv, env={"TERM": "xterm"}, **streams) as process:
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:  # how a terminal says that its other end is closed
            os.close(ours)
    assert process.returncode == 0
    return re.sub(r"\x1b\[[\d;]*m", "", output.decode()).replace("\r\n", "\n")


def test_stripped_builds_merge_and_the_worst_is_first(like, bugs):
    reports = [like(step, day, build, hostname=f"web-{day}", release=build)
               for step, days in zip(STEPS, ([3, 1], [1, 2, 10], [5]))
               for day in days for build in ("-O0", "-O2")]
    overflow, null, call = bugs(reports)
    assert [overflow["count"], null["count"], call["count"]] == [6, 4, 2]
    assert overflow["cause"]["kind"] == "stack-overflow"
    assert overflow["hosts"] == ["web-1", "web-2", "web-10"]
    assert sorted(null["releases"]) == ["-O0", "-O2"] and null["services"] == ["shop"]
    assert (null["first_seen"], null["last_seen"]) == ("2026-03-01T12:00:00.000Z",
                                                       "2026-03-03T12:00:00.000Z")
    culprit = null["culprit"]
    assert (Path(culprit["file"]), culprit["line"]) == marker("null_write")
    assert len(bugs(reports, "--symbolicate=off")) == 6


def test_one_fingerprint_by_offsets_may_be_two_bugs(like, bugs):
    reports = [like(step, fingerprint="0123456789abcdef") for step in STEPS * 2]
    assert [bug["count"] for bug in bugs(reports)] == [2, 2, 2]


@pytest.mark.parametrize("labels", [{}, {"id": None}])
def test_a_report_counts_once_in_whatever_form(like, bugs, command, labels):
    report = like(**labels)
    other = {**report, "id": None, "process": {**report["process"], "pid": 1}}
    record = {"MESSAGE": compact(report), "_SYSTEMD_UNIT": "orders.service"}
    named = output_of(command("show", [report], "--format=json"))
    copies = [report, json.dumps(report, indent=2), record, named, other]
    for order in (copies, copies[::-1]):
        [bug] = bugs(order)
        assert bug["count"] == 2
        assert [name.split(".")[0] for name in bug["services"]] == ["orders", "shop"]
    [bug] = bugs([report, named], "--symbolicate=off")
    assert (bug["count"], bug["fingerprint"]) == (1, json.loads(named)["fingerprint"])


def test_a_fingerprint_of_the_last_release_joins_its_bug(like, bugs, command):
    named = json.loads(output_of(command("show", [like(id=None)], "--format=json")))
    old = {**named, "fingerprint_basis": "names-1"}
    assert [bug["count"] for bug in bugs([old, like(day=2, id=None), like()])] == [3]


def test_what_is_not_counted_is_told(like, command):
    whole = like()
    text = compact(whole)
    reports = [text[:-40], text.replace('"frames":[', '"frames":[:'), whole, whole,
               like(kind="dump", fingerprint=None, fingerprint_basis=None), like(schema=2)]
    outcome = run(command("triage", reports))
    assert outcome.status == 0 and "the report at line 1 is cut short" in outcome.stderr
    assert outcome.stdout.startswith("1 bug in 1 report,")
    assert "Not counted: 3 damaged, 1 duplicate, 1 dump\n" in outcome.stdout


def test_a_crash_without_a_fingerprint_has_a_row(like, bugs, command):
    bare = like(fingerprint=None, fingerprint_basis=None, cause=None, timestamp=None)
    [bug] = bugs([bare])
    assert (bug["fingerprint"], bug["cause"]["summary"]) == ("none", "SIGSEGV")
    assert "first_seen" not in bug
    shown = output_of(command("show", [like(), bare], "--fingerprint=none", "--format=json"))
    assert json.loads(shown)["id"] == bare["id"]


def test_input_without_reports_fails(inquest, command, like, tmp_path):
    outcome = run(command("triage", ["nothing"]))
    assert (outcome.status, outcome.stdout) == (1, "") and "no JSON report" in outcome.stderr
    (tmp_path / "quiet.log").write_text("all is well\n")
    assert run([*command("triage", [like()]), tmp_path / "quiet.log"]).status == 0
    outcome = run([*command("triage", [like()]), tmp_path / "absent"])
    assert outcome.status == 1 and "absent" in outcome.stderr and "1 bug" in outcome.stdout


@pytest.mark.parametrize("earlier, later, days", [
    ("1.9.0", "1.10.0", (9, 2)), ("shop@v1.9", "shop@2.0", (9, 2)),  # a straggler crashes last
    ("f00dcafe", "1234567", (2, 9)), ("2.0.0-rc1", "2.0.0", (2, 9)), ("9.9", "blue", (2, 9))])
def test_new_means_only_in_the_latest_release_of_its_service(like, bugs, earlier, later, days):
    reports = [like("null_write", days[0], release=earlier), like("null_write", 20, release=later),
               like("call_null", days[1], release=later),
               like("overflow_stack", 25, service="other", release="77.0")]
    marks = {"null-dereference": False, "bad-call": True, "stack-overflow": False}
    for flags in ([], [f"--release={later}"]):
        found = bugs(reports, *flags)
        assert len(found) == 3 - len(flags)
        assert all(bug["new"] == marks[bug["cause"]["kind"]] for bug in found)
    assert bugs(reports)[0]["releases"] == [later, earlier]


def test_a_service_is_found_by_its_unit_or_its_syslog_identifier(like, bugs):
    log = [{"_PID": "1", "_SYSTEMD_UNIT": "orders.service", "MESSAGE": compact(like())},
           {"_PID": "1", "SYSLOG_IDENTIFIER": "orders", "MESSAGE": compact(like())},
           f"Mar 04 05:06:07 h orders[1]: {compact(like())}",
           f'pod=a-1 msg={json.dumps(compact(like()))} container="orders"',
           f'note="no pod=orders" {compact(like())}',
           f"Mar 04 05:06:07 h inquest[1]: {compact(like())}"]
    assert [sum(bug["count"] for bug in bugs(log, f"--service={name}"))
            for name in ("orders", "orders.service", "shop", "order")] == [4, 4, 2, 0]


def test_a_glob_of_rotated_files_loses_no_report(inquest, like, tmp_path):
    text = compact(like())
    for name, part in {"a.log.10": text[:99], "a.log.9": text[99:], "a.log": "up\n"}.items():
        (tmp_path / name).write_text(part)
    paths = [tmp_path / name for name in ("a.log", "a.log.9", "a.log.10")]
    assert json.loads(output_of([inquest.command, "triage", "--format=json", *paths]))["count"] == 1


def test_filters_and_clocks(like, bugs, command):
    recent = datetime.now(timezone(timedelta(hours=-11))) - timedelta(hours=2)
    reports = [like(timestamp="2020-03-02T01:00:00+09:00", service="a"),
               like(timestamp="2020-03-01T20:00:00-05:00", service="b"),
               like(timestamp=recent.isoformat(), service="b")]

    def count(*flags):
        return sum(bug["count"] for bug in bugs(reports, *flags, env={"TZ": "NZST-12"}))
    assert bugs(reports)[0]["first_seen"] == "2020-03-01T16:00:00.000Z"
    assert [count(f"--since={since}") for since in
            ("90m", "2h30m", "2020-03-02", "2020-03-02 01:01", "2020-03-02T01:00+09:00")
            ] == [0, 1, 2, 1, 3]
    assert (count("--service=b"), count("--service", "a"), count("--release=1")) == (2, 1, 0)
    for flag in ("--since=7", "--since=soon", "--since=2026-02-30", "--format=sentry"):
        assert run(command("triage", reports, flag)).status == 2


@pytest.fixture
def hostile(like):
    evil = "\x1b]0;owned\x07\n\u202e" + "漢字" * 90
    return [like(day=1 + number % 20, fingerprint=f"{number % 40:016x}"[::-1],
                 fingerprint_basis="names-2", service=evil, release=f"{number % 3}{evil}",
                 cause={"kind": "abort", "summary": evil}) for number in range(90)]


@pytest.mark.parametrize("columns", [30, 80, 170])
def test_the_table_fits_one_screen(command, hostile, columns):
    lines = on_terminal(command("triage", hostile), columns).splitlines()
    assert 12 < len(lines) < 24 and re.match(r"\d+ more bugs", lines[-2])
    for line in lines:
        assert line.isprintable()
        assert sum(1 + (unicodedata.east_asian_width(each) == "W") for each in line) <= columns


def test_a_pipe_gets_every_bug_in_plain_lines(command, hostile, like):
    outcome = run(command("triage", hostile))
    assert outcome.stderr == "" and len(outcome.stdout.splitlines()) == 3 + 40
    assert outcome.stdout.replace("\n", "").isprintable()
    table = output_of(command("triage", [like(day=day) for day in (1, 1, 1, 1, 13, 13)]))
    assert re.search(r"^[0-9a-f]{16} +6  █·{10}▄  2026-03-01 12:00  2026-03-13 12:00 +1  shop ",
                     table, re.MULTILINE)


def test_progress_shows_on_a_terminal_and_is_wiped(command, like):
    assert re.fullmatch(r"(\rReading: .* reports *\r)+\r +\r",
                        on_terminal(command("triage", [like()]), stream="stderr"))


def test_show_opens_a_row(like, bugs, command):
    wanted = [like(day=day, build=build) for day, build in [(2, "-O0"), (9, "-O2"), (4, "-O2")]]
    wanted[1]["process"]["pid"] = 424242
    reports = [*wanted, wanted[0], like("call_null")]
    flag = f"--fingerprint={bugs(reports)[0]['fingerprint'][:8].upper()}"
    shown = output_of(command("show", reports, flag, "--format=json")).splitlines()
    assert [json.loads(line)["id"] for line in shown] == [report["id"] for report in wanted]
    assert output_of(command("show", reports, flag)).count("Cause:") == 3
    screen = on_terminal(command("show", reports, flag))
    assert screen.count("Cause:") == 1 and "424242" in screen and "newest of 3 reports" in screen


@pytest.mark.parametrize("prefix, words", [("ab", "ambiguous"), ("ff", "no report has")])
def test_show_refuses_a_prefix_that_is_not_one_bugs(like, command, prefix, words):
    reports = [like(fingerprint=f"ab{digit * 14}", fingerprint_basis="names-2") for digit in "12"]
    outcome = run(command("show", reports, f"--fingerprint={prefix}"))
    assert (outcome.status, outcome.stdout) == (1, "") and words in outcome.stderr


def test_an_address_is_looked_up_once_and_reads_the_same(builds, command, tmp_path):
    reports = [text.strip() for text in builds[1].values()]
    alone = [output_of(command("show", [report], "--format=json")) for report in reports]
    assert any('"expression"' in text for text in alone)

    def workers_for(copies):
        shown = output_of(["strace", "-o", tmp_path / "trace", "-e", "trace=clone,clone3",
                           "-E", "ASAN_OPTIONS=detect_leaks=0",
                           *command("show", reports * copies, "--format=json")])
        assert shown == "".join(alone) * copies
        return (tmp_path / "trace").read_text().count("clone")
    assert 0 < workers_for(1) == workers_for(5)
