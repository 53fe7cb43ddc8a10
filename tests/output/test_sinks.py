"""json-to, summary-to and keep, and what happens when a destination fails."""

import os
from signal import SIGSEGV

import pytest

from harness import Report, run

pytestmark = pytest.mark.sanitized


def old_name(day, ending="txt"):
    return f"inquest-202001{day:02}T000000.000Z-7.{ending}"


def test_json_copy_is_full_whatever_the_preset(crash, tmp_path):
    log = tmp_path / "log"
    outcomes = [crash("with_workers=2", "null_write", format="text", preset="friendly", json_to=log)
                for _ in range(2)]
    for outcome, report in zip(outcomes, Report.all_in(log.read_text()), strict=True):
        assert (outcome.status, report.process.pid) == (-SIGSEGV, outcome.pid)
        assert len(report.threads) == 3 and report.crashed.registers
        assert "end of report" in outcome.stderr and "worker_main" not in outcome.stderr
    assert log.stat().st_mode & 0o777 == 0o600


def test_json_copy_to_stdout(crash):
    outcome = crash("null_write", json_to="STDOUT")
    assert Report.only_one_in(outcome.stdout).threads == outcome.died_of(SIGSEGV).threads


def test_summary_replaces_the_file(crash, tmp_path):
    summary = tmp_path / "summary"
    summary.write_text("stale\n" * 5000)
    outcome = crash("with_workers=2", "at_depth=200", "null_write", summary_to=summary,
                    color="yes", prefix="PREFIX")
    outcome.died_of(SIGSEGV)
    text = summary.read_text()
    assert text.startswith(f"*** inquest: {outcome.report.process.name} (pid {outcome.pid})")
    assert "null_write" in text
    assert not any(word in text for word in ["stale", "worker_main", "PREFIX", "\x1b"])


def test_summary_of_long_names_is_whole_lines_in_4_kib(inquest, tmp_path):
    names = [f"f{number}_{'é' * 300}" for number in range(30)]
    calls = zip([*names[1:], "main"], names)
    source = f"int {names[0]}(void) {{ return *(volatile int *)0; }}\n"
    source += "".join(f"int {caller}(void) {{ return {callee}(); }}\n" for caller, callee in calls)
    (tmp_path / "long.c").write_text(source)
    assert run(["gcc", "-g", "long.c"], cwd=tmp_path).status == 0
    assert run(inquest.wrap("./a.out", summary_to="summary"), cwd=tmp_path).status == -SIGSEGV
    summary = (tmp_path / "summary").read_bytes()
    assert 2000 < len(summary) <= 4096 and summary.endswith(b"\n")
    assert "f0_é" in summary.decode() and "long.c:1:" in summary.decode()


def test_summary_never_empties_a_log(inquest, crasher, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as stderr:
        argv = inquest.wrap(crasher, "null_write", summary_to="/dev/stderr")
        assert run(argv, stderr=stderr).status == -SIGSEGV
    assert log.read_text().startswith("earlier\n") and log.read_text().count("crashed: ") == 2


def test_without_a_backtracer_they_get_the_hooks_own_lines(crash, tmp_path):
    (tmp_path / "summary").write_text("stale\n")
    outcome = crash("null_write", format="text", backtracer="/absent", json_to=tmp_path / "json",
                    summary_to=tmp_path / "summary")
    assert outcome.status == -SIGSEGV
    warning, own_lines = outcome.stderr.split("\n", 1)
    assert "cannot find the backtracer: /absent" in warning
    assert (tmp_path / "summary").read_text() == own_lines
    assert Report.only_one_in((tmp_path / "json").read_text()).notes_with("no-backtracer")


@pytest.mark.parametrize("key", ["output_to", "json_to", "summary_to"])
@pytest.mark.parametrize("path, why", [("/dev/full", "No space"), ("/absent/log", "No such")])
def test_a_failing_destination_is_a_note(crash, key, path, why):
    outcome = crash("null_write", **{key: path})
    [note] = outcome.died_of(SIGSEGV).notes_with("output-failed")
    assert f"{path}: {why}" in note
    assert ("directory does not exist" in outcome.stderr) == (path == "/absent/log")
    text = crash("null_write", format="text", **{key: path}).stderr
    assert text.count(note) == text.count("crashed: ") == text.count("end of report") == 1


def test_a_stalled_stderr_does_not_cost_the_copies(inquest, crasher, tmp_path):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader), open(writer, "w"):
        os.write(writer, bytes(1 << 20))
        argv = inquest.wrap(crasher, "null_write", deadline="1s", json_to="json", summary_to="sum")
        assert run(argv, stderr=writer, cwd=tmp_path).status == -SIGSEGV
    assert not Report.only_one_in((tmp_path / "json").read_text()).notes_with("no-backtracer")
    assert "#0" in (tmp_path / "sum").read_text()


def test_keep_counts_each_format_and_touches_nothing_else(crash, tmp_path):
    strangers = ["notes.txt", "inquest-1.txt", old_name(1, "txt.gz"), "my-" + old_name(1),
                 old_name(1) + "\n", old_name(1).replace("-7", "-x")]
    for name in *strangers, *(old_name(day, end) for day in (4, 5, 6) for end in ("txt", "json")):
        (tmp_path / name).touch()
    (tmp_path / old_name(2)).symlink_to("notes.txt")
    (tmp_path / old_name(3)).mkdir()
    outcome = crash("null_write", format="text", output_to=tmp_path, json_to=tmp_path, keep=2)
    assert outcome.status == -SIGSEGV
    new = {path.name for path in tmp_path.glob(f"*Z-{outcome.pid}.*")}
    assert len(new) == 2
    assert set(os.listdir(tmp_path)) - new == {
        *strangers, old_name(2), old_name(3), old_name(6), old_name(6, "json")}


def test_keep_spares_the_new_report_when_the_clock_has_gone_back(crash, tmp_path):
    (tmp_path / old_name(1, "json").replace("2020", "2999")).touch()
    outcome = crash("null_write", output_to=tmp_path, keep=1)
    [path] = tmp_path.glob(f"*Z-{outcome.pid}.json")
    assert (outcome.status, Report.only_one_in(path.read_text()).signal.number) == (-11, SIGSEGV)


def test_keep_leaves_the_neighbours_of_a_file_alone(crash, tmp_path):
    for day in 1, 2:
        (tmp_path / old_name(day, "json")).touch()
    assert not crash("null_write", json_to=tmp_path / "log", keep=1).died_of(SIGSEGV).notes
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("value", ["0", "none", "-1"])
def test_keep_refuses_what_could_mean_nothing(crash, value):
    outcome = crash("null_write", keep=value)
    assert outcome.status == 2 and "a number above zero, or all" in outcome.stderr


def test_the_doctor_checks_them_and_leaves_them_alone(inquest, tmp_path):
    names = [old_name(1, "json"), old_name(2, "json")]
    for name in names:
        (tmp_path / name).touch()
    doctor = [inquest.command, "doctor", "--json-to=.", "--keep=1", "--interactive=yes"]
    assert run([*doctor, "--summary-to=summary"], cwd=tmp_path).status == 0
    assert sorted(os.listdir(tmp_path)) == names
    outcome = run([*doctor, "--json-to=absent/", "--summary-to=absent/file"], cwd=tmp_path)
    assert outcome.status == 1
    for words in "cannot write JSON copies", "cannot write summaries", "keep= has no directory":
        assert words in outcome.stdout
