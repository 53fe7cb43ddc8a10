"""Reports that have been through a real systemd-journald, in each of journalctl's forms."""

import json
import sys
from pathlib import Path

import pytest

from harness import Inquest, output_of, run

pytestmark = pytest.mark.sanitized

LINE_MAX = 48 * 1024
SHORT_FORMS = ["short", "short-full", "short-iso", "short-iso-precise", "short-precise",
               "short-monotonic", "short-unix", "with-unit"]
JSON_FORMS = ["json", "json-pretty", "json-seq", "json-sse"]
FORMS = [*SHORT_FORMS, "cat", "verbose", "export", *JSON_FORMS]


def long_report(report, pid, first_seam):
    """Three pieces. The first ends 3 bytes into `first_seam`, and the second in the threads."""
    report = {"inquest": report["inquest"], "filler": "", **report}
    report["process"] = {**report["process"], "pid": pid}
    before = len(json.dumps(report, separators=(",", ":")).partition('"filler":"')[0]) + 10
    report["filler"] = "x" * (LINE_MAX - before - 3) + first_seam
    report["later"] = [{"n": n} for n in range(3000)]
    line = json.dumps(report, separators=(",", ":"), ensure_ascii=False)
    assert 2 * LINE_MAX < len(line) < 3 * LINE_MAX
    return line


@pytest.fixture(scope="module")
def journal(pytestconfig, crasher, tmp_path_factory):
    """A folder with the lines that were written, and what journalctl made of them."""
    inquest = Inquest(pytestconfig.getoption("--build"))
    folder = tmp_path_factory.mktemp("journal")
    report = json.loads(run(inquest.wrap(crasher, "with_workers=20", "null_write",
                                         format="json")).stderr)
    (folder / "spaces").write_text(long_report(report, 1, "a    b"))
    (folder / "character").write_text(long_report(report, 2, "a\U0001f600b"), "utf-8")
    output_of(["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net",
               "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
               "--proc", "/proc", "--tmpfs", "/run", "--tmpfs", "/var/log", "--tmpfs", "/etc",
               "--bind", folder, folder, "--chdir", folder, sys.executable,
               Path(__file__).parents[1] / "servers/private_journal.py", *FORMS])
    return folder


def show(inquest, path):
    return run([inquest.command, "show", "--format=json", "--symbolicate=off", path])


def assert_shown(outcome, journal, *names):
    shown = [json.loads(each) for each in outcome.stdout.splitlines()]
    for report in shown:
        assert report.pop("service", "orders.service") == "orders.service"
    assert shown == [json.loads((journal / name).read_bytes()) for name in names]


@pytest.mark.parametrize("form", FORMS)
def test_pieces_are_joined(inquest, journal, form):
    outcome = show(inquest, journal / f"{form}.all")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert_shown(outcome, journal, "spaces", "character")


def test_the_order_of_fields_does_not_matter(inquest, journal, tmp_path):
    """journalctl's differs from run to run."""
    entries = [json.loads(line) for line in (journal / "json.all").read_bytes().splitlines()]
    assert any(isinstance(entry["MESSAGE"], list) for entry in entries)
    path = tmp_path / "log"
    path.write_text("".join(json.dumps({"MESSAGE": None, **entry}, indent="\t") + "\n"
                            for entry in entries))
    assert_shown(show(inquest, path), journal, "spaces", "character")


@pytest.mark.parametrize("form", FORMS)
def test_without_all_what_is_left_out_is_named(inquest, journal, form):
    outcome = show(inquest, journal / form)
    if form in ("cat", "export"):
        assert outcome.status == 0
        assert_shown(outcome, journal, "spaces", "character")
    else:
        assert outcome.status == 1 and "add --all" in outcome.stderr
        assert_shown(outcome, journal, *([] if form in JSON_FORMS else ["spaces"]))


def test_cat_does_not_guess_between_two_reports(inquest, journal, tmp_path):
    line = (journal / "spaces").read_text()
    pieces = [line[start:start + LINE_MAX] for start in range(0, len(line), LINE_MAX)]
    (tmp_path / "log").write_text("".join(f"{piece}\n" * 2 for piece in pieces))
    outcome = show(inquest, tmp_path / "log")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "journalctl --all -o json" in outcome.stderr
