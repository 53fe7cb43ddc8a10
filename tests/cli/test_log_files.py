"""Logs as they are merged, exported, rotated and saved, and whose output they say they hold."""

import csv
import io
import json
import os
import re
import subprocess
import zipfile

import pytest

from harness import Inquest, run

pytestmark = pytest.mark.sanitized

TIME = "2026-03-04T05:06:07.123456789Z"
COMPRESSORS = ["gzip", "zstd", "xz", "bzip2", "lz4"]


@pytest.fixture(scope="module")
def report(pytestconfig, crasher):
    inquest = Inquest(pytestconfig.getoption("--build"))
    report = json.loads(run(inquest.wrap(crasher, "null_write", format="json")).stderr)
    return {**report, "hostname": 'é \U0001f600 "a", \\', "empty": ""}


@pytest.fixture
def show(inquest):
    return lambda *paths, **arguments: run(
        [inquest.command, "show", "--format=json", "--symbolicate=off", *paths], **arguments)


def reports_in(outcome):
    return [json.loads(each) for each in outcome.stdout.splitlines()]


def line(report, **changes):
    return json.dumps({**report, **changes}, separators=(",", ":"), ensure_ascii=False)


def pretty(report):
    return json.dumps(report, indent=2)


def behind(prefix, other, text):
    return "".join(f"{prefix.format(n)}{each}\n{other.format(n)}GET /\n"
                   for n, each in enumerate(text.splitlines()))


def table(cell, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([["at", "message", "n"], [1, 'a "b"', ""], [2, cell, ""]])
    return text.getvalue()


def compressed(tool, text):
    return subprocess.run([tool, "-c"], input=text.encode(), capture_output=True, check=True).stdout


FORMS = {
    "compose": ("web-1", lambda r: behind("web-1  | ", "web-2  | ", pretty(r))),
    "compose in colour": ("web-1", lambda r: f"\033[36mweb-1  | \033[0m{line(r)}\n"),
    "compose with times": ("web-1", lambda r: behind(f"web-1 | {TIME} ", "db-1 | ", pretty(r))),
    "compose on a terminal": ("web-1", lambda r: f"\033[2K\033[36mweb-1  | \033[0m{line(r)}\n"),
    "gelf": ("web", lambda r: json.dumps({"short_message": line(r), "_container_name": "web"})),
    "dotnet": (None, lambda r: json.dumps({"m": line(r)}).replace('\\"', "\\u0022")),
    "kubectl": ("web", lambda r: behind("[pod/a-1/web] ", "[pod/a-2/web] ", pretty(r))),
    "syslog": (None, lambda r: behind("Mar 04 05:06:{} h a[1]: ", "Mar 04 h a[2]: ", pretty(r))),
    "prefix once": (None, lambda r: f"Mar 04 05:06:07 h a[1]: {pretty(r)}\n"),
    "logger": (None, lambda r: "".join(f"12:00:07,{n} INFO {each}\n"
                                       for n, each in enumerate(pretty(r).splitlines()))),
    "csv": (None, lambda r: table(line(r))),
    "csv with semicolons": (None, lambda r: table(line(r), delimiter=";", quoting=csv.QUOTE_ALL)),
    "csv of pretty": (None, lambda r: table(pretty(r))),
    "csv of a record": ("a", lambda r: table(json.dumps({"pod": "a", "text": line(r)}))),
    "a string alone": (None, lambda r: json.dumps(line(r))),
    "pretty in a string": (None, lambda r: json.dumps({"text": pretty(r)})),
    "twice nested": (None, lambda r: json.dumps({"a": json.dumps({"b": line(r)})})),
    "thrice nested": (None, lambda r: "m=" + json.dumps(json.dumps({"a": json.dumps([line(r)])}))),
    "journal bytes": ("a.service", lambda r: json.dumps(
        {"_PID": "1", "_SYSTEMD_UNIT": "a.service", "MESSAGE": list(line(r).encode())})),
    "docker in the journal": ("web", lambda r: "\n".join(json.dumps(
        {"_PID": "1", "_SYSTEMD_UNIT": "docker.service", "CONTAINER_NAME": "web", **piece})
        for piece in [{"MESSAGE": line(r)[:99], "CONTAINER_PARTIAL_MESSAGE": "true"},
                      {"MESSAGE": line(r)[99:]}])),
    "docker in the journal's short form": (None, lambda r: "".join(
        f"Mar 04 h web[1]: {piece.decode()}\nMar 04 h web[1]: GET /\n"
        for piece in re.findall(b".{1,4096}", json.dumps(r).encode()))),
    "fluent bit": ("web", lambda r: json.dumps({"log": line(r), "stream": "stderr", "kubernetes": {
        "pod_name": "web-7d4b", "container_name": "web"}})),
    "cloud": ("web", lambda r: pretty(
        [{"jsonPayload": r, "resource": {"labels": {"container_name": "web"}}}])),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_report_comes_out_with_its_records_service(show, report, tmp_path, form):
    service, write = FORMS[form]
    (tmp_path / "log").write_bytes(f"started\n{write(report)}".encode())
    outcome = show(tmp_path / "log")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert json.loads(outcome.stdout) == report | ({"service": service} if service else {})


def events(pieces):
    return [{"logStreamName": name, "message": text}
            for piece in pieces for name, text in (("a", piece), ("b", "}"))]


SPLIT_FORMS = {
    "any prefix": lambda pieces: "".join(f"12:00:{n} ecs/web {piece}\n12:00:{n} ecs/db }}\n"
                                         for n, piece in enumerate(pieces, 9)),
    "csv": lambda pieces: "".join(map(table, pieces)),
    "events": lambda pieces: pretty({"events": events(pieces)}),
    "events as lines": lambda pieces: "\n".join(map(json.dumps, events(pieces))),
    "fluentd": lambda pieces: "\n".join(json.dumps(
        {"log": piece, "source": "stderr", "partial_last": str(piece is pieces[-1]).lower()})
        for piece in pieces),
}


@pytest.mark.parametrize("form", SPLIT_FORMS)
def test_dockers_pieces_are_joined_after_they_were_shipped(show, report, tmp_path, form):
    report = {**report, "hostname": "a", "later": ["a, b"] * 6000}
    (tmp_path / "log").write_text(SPLIT_FORMS[form](re.findall(".{1,16384}", line(report))))
    outcome = show(tmp_path / "log")
    assert (outcome.status, outcome.stderr, reports_in(outcome)) == (0, "", [report])


def test_a_record_inside_its_own_writers_unfinished_line(show, tmp_path):
    inner = json.dumps({"log": '{"inquest":\n', "stream": "stderr"})
    (tmp_path / "log").write_text(json.dumps({"log": inner, "stream": "stderr", "logtag": "P"}))
    outcome = show(tmp_path / "log")
    assert (outcome.status, outcome.stderr.count("\n")) == (1, 1)


def test_a_column_of_csv_names_the_container(show, report, tmp_path):
    with open(tmp_path / "log", "w", encoding="utf-8-sig", newline="") as log:
        csv.writer(log).writerows([["Pod", "message", "kubernetes.container_name"],
                                   ["web-7d4b", line(report), "web"]])
    assert json.loads(show(tmp_path / "log").stdout) == {**report, "service": "web"}


@pytest.mark.parametrize("path", [f"shop_web-7d4b_{'0a' * 16}/orders/0.log",
                                  f"web-7d4b_shop_orders-{'0a' * 32}.log"])
def test_a_kubelets_file_names_the_container(show, report, tmp_path, path):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(f"{TIME} stderr F {line(report)}\n"
                                 f"{TIME} stderr F {line(report, service='own')}\n", "utf-8")
    assert [each["service"] for each in reports_in(show(tmp_path))] == ["orders", "own"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16(show, report, tmp_path, encoding):
    """Some block of the file ends inside a surrogate pair."""
    report = {**report, "later": ("\U0001f600" * 40_000 + "a") * 2}
    (tmp_path / "log").write_bytes(f"\ufeff{line(report)}\r\n".encode(encoding))
    assert json.loads(show(tmp_path / "log").stdout) == report


@pytest.mark.parametrize("tool", COMPRESSORS)
def test_a_compressed_log(show, report, tmp_path, tool):
    whole = compressed(tool, "up\n") + compressed(tool, line(report))
    (tmp_path / "log").write_bytes(whole)
    with open(tmp_path / "log") as stream:
        outcome = show(tmp_path / "log", "-", tmp_path, stdin=stream, env={"PATH": "/nonexistent"})
    assert (outcome.status, reports_in(outcome)) == (0, [report] * 3)

    (tmp_path / "log").write_bytes(whole[:-100])
    outcome = show(tmp_path / "log")
    assert outcome.status == 1 and f"cannot read {tmp_path}/log: " in outcome.stderr


def test_a_directory_is_read_in_order_and_each_file_once(show, report, tmp_path):
    names = ["a.2", "a.10", "b/c/d", "e"]
    (tmp_path / "b/c").mkdir(parents=True)
    for name in reversed(names):
        (tmp_path / name).write_text(line(report, hostname=name), "utf-8")
    (tmp_path / "text").write_text("*** inquest: a (pid 1) crashed ***\n")
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "fifo")
    for link, target in {"b/up": "..", "loop": "loop", "gone": "absent", "f": "e"}.items():
        (tmp_path / link).symlink_to(target)
    outcome = show(tmp_path)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert [each["hostname"] for each in reports_in(outcome)] == names


@pytest.mark.parametrize("names", [["a.log.2.gz", "a.log.1", "a.log"],
                                   ["0.log.20260301-120000.gz", "0.log.20260302-080000", "0.log"],
                                   ["syslog-20260301.gz", "syslog-20260308", "syslog"]])
@pytest.mark.parametrize("form", ["{}", TIME + " stderr P {}\n"], ids=["bytes", "pieces"])
def test_a_report_is_joined_across_rotated_files(show, report, tmp_path, names, form):
    text, paths = line(report), [tmp_path / name for name in names]
    paths[0].write_bytes(compressed("gzip", form.format(text[:200])))
    paths[1].write_text(form.format(text[200:400]), "utf-8")
    paths[2].write_text(form.replace(" P ", " F ").format(text[400:]), "utf-8")
    for outcome in show(tmp_path), show(*paths):
        assert (outcome.status, outcome.stderr, reports_in(outcome)) == (0, "", [report])


@pytest.mark.parametrize("names", [["a.log.3", "a.log.1"], ["a.log", "a.log.1"],
                                   ["a.log.1", "b.log"]])
def test_files_that_do_not_follow_each_other_are_not_joined(show, report, tmp_path, names):
    (tmp_path / names[0]).write_text(line(report)[:200], "utf-8")
    (tmp_path / names[1]).write_text(line(report)[200:], "utf-8")
    outcome = show(*names, cwd=tmp_path)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert f"{names[0]}: the report at line 1 is cut short" in outcome.stderr


def export(report, count):
    events = [{"message": "GET /health"}] * count
    return pretty({"events": [{"message": line(report)}, *events, {"a": report}]})


@pytest.mark.parametrize("write, count", [
    (lambda r, size: "\0" * (size << 10) + line(r), 1),
    (lambda r, size: "x" * (size << 10) + line(r), 1),
    (export, 2)], ids=["hole", "endless line", "export"])
def test_memory_does_not_grow_with_the_log(inquest, report, tmp_path, write, count):
    def peak_kib(size):
        (tmp_path / "log").write_bytes(compressed("zstd", write(report, size)))
        outcome = run(["/usr/bin/time", "--format=%M", inquest.command, "show", "--format=json",
                       "--symbolicate=off", tmp_path / "log"],
                      env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
        assert (outcome.status, reports_in(outcome)) == (0, [report] * count)
        return int(outcome.stderr)
    assert peak_kib(80_000) - peak_kib(10_000) < 20_000


def test_a_zip_archive_is_named_as_one(show, report, tmp_path):
    with zipfile.ZipFile(tmp_path / "log", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", line(report))
    outcome = show(tmp_path / "log")
    assert outcome.status == 1 and "zip archive" in outcome.stderr


def test_a_directory_of_text_reports_says_how_to_get_json(show, tmp_path):
    (tmp_path / "text").write_text("up\n*** inquest: a (pid 1) crashed ***\n")
    outcome = show(tmp_path)
    assert outcome.status == 1 and "text report" in outcome.stderr and "json-to" in outcome.stderr


def test_the_backtracer_holds_no_decompressor_of_logs(inquest):
    backtracer = inquest.command.parents[1] / "libexec/inquest/inquest-backtracer"
    assert b"archive_read" in inquest.command.read_bytes()
    assert b"archive_read" not in backtracer.read_bytes()
