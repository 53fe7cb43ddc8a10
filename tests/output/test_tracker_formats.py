"""`--format=sentry` and `--format=otlp`.

OTLP_PYTHON names a Python that has opentelemetry-proto, and SENTRY_EVENT_SCHEMA a copy of
relay/event.schema.json from getsentry/sentry-data-schemas. See `make test-trackers`.
"""

import copy
import json
import os
import re
import uuid
from datetime import datetime
from signal import SIGSEGV

import jsonschema
import pytest

from harness import Report, marker, output_of, run
from harness.living import hooked_ways

LABELS = {"service": "checkout", "release": "2.4.1", "environment": "production"}
SCRIPT = "import ctypes\ndef pay():\n    ctypes.string_at(8)\npay()\n"
ENVELOPE_MAX = 200_000


def event_in(envelope):
    header, item, event, end = envelope.split("\n")
    assert json.loads(item) == {"type": "event", "length": len(event.encode())} and not end
    event = json.loads(event)
    assert json.loads(header) == {"event_id": event["event_id"]}
    assert re.fullmatch("[0-9a-f]{32}", event["event_id"])
    assert len(envelope.encode()) <= ENVELOPE_MAX
    return event


def unwrap(value):
    [(kind, inner)] = value.items()
    if kind == "arrayValue":
        return [unwrap(each) for each in inner["values"]]
    if kind == "kvlistValue":
        return mapping(inner["values"])
    return int(inner) if kind == "intValue" else inner


def mapping(attributes):
    result = {each["key"]: unwrap(each["value"]) for each in attributes}
    assert len(result) == len(attributes)
    return result


def record_in(line):
    """The record, with its own and its resource's attributes as keys."""
    assert line.count("\n") == 1
    [logs] = json.loads(line)["resourceLogs"]
    [scope] = logs["scopeLogs"]
    [record] = scope["logRecords"]
    return {**record, **mapping(logs["resource"]["attributes"] + record["attributes"])}


def stack_of(event):
    return event["exception"]["values"][0]["stacktrace"]


@pytest.fixture
def convert(inquest, tmp_path):
    def show(report, format, *flags):
        (tmp_path / "log").write_text(json.dumps(report))
        return output_of([inquest.command, "show", f"--format={format}", *flags, tmp_path / "log"])
    return show


@pytest.fixture
def report(crash):
    report = crash("with_workers=2", "inlined_write", variables="all", **LABELS).died_of(SIGSEGV)
    report["annotations"] = {"user": "7", "service": "other", "two words": "a\nb"}
    report["images"][0]["package"] = {"name": "shop", "version": "1.2"}
    return report


@pytest.fixture
def script_report(inquest):
    return run(inquest.wrap("/usr/bin/python3", "-c", SCRIPT, format="json")).died_of(SIGSEGV)


def as_stall(report):
    stall = {key: value for key, value in report.items() if key not in ("signal", "cause")}
    return {**stall, "kind": "stall", "stall": {"name": "loop", "ms": 900}}


def as_old(report):
    old = {key: value for key, value in copy.deepcopy(dict(report)).items()
           if key not in ("id", *LABELS)}
    for image in old["images"]:
        del image["size"]
    return old


@pytest.mark.sanitized
def test_a_crash_as_an_envelope(convert, report):
    event = event_in(convert(report, "sentry"))
    expected = {"event_id": report.id, "timestamp": report.timestamp, "level": "fatal",
                "platform": "native", "release": "2.4.1", "environment": "production",
                "server_name": report.hostname, "fingerprint": [report.fingerprint],
                "modules": {"shop": "1.2"}}
    assert event.items() >= expected.items()
    assert (event["tags"]["service"], event["tags"]["user"]) == ("checkout", "7")
    assert "two words" not in event["tags"] and event["extra"].items() >= report.annotations.items()

    [exception] = event["exception"]["values"]
    assert (exception["type"], exception["value"]) == ("SIGSEGV", report.cause.summary)
    assert exception["mechanism"]["handled"] is False
    assert exception["mechanism"]["meta"]["signal"]["number"] == SIGSEGV
    assert exception["thread_id"] == report.crashed.tid
    assert [each["id"] for each in event["threads"]["values"]] == [t.tid for t in report.threads]

    frames = stack_of(event)["frames"][::-1]
    assert [(f.get("function"), f.get("lineno"), f["instruction_addr"]) for f in frames] == [
        (f.function, f.line, f.address) for f in report.crashed.frames]
    assert (frames[0]["in_app"], frames[0]["platform"]) == (True, "other")
    assert (frames[-1]["in_app"], frames[-1]["platform"]) == (False, "native")
    main = next(frame for frame in frames if frame.get("function") == "main")
    assert set(main["vars"]) == {each.name for each in report.crashed.frame("main").variables}
    assert stack_of(event)["registers"] == {
        name: each.value for name, each in report.crashed.registers.items() if each.value}
    assert '"vars"' not in convert(report, "sentry", "--variables=no")

    assert event["debug_meta"]["images"] == [
        {"type": "elf", "code_file": image.path, "code_id": image.build_id,
         "debug_id": str(uuid.UUID(bytes_le=bytes.fromhex(image.build_id)[:16])),
         "image_addr": image.base, "image_size": image.size} for image in report.images]


@pytest.mark.sanitized
def test_a_crash_as_a_log_record(convert, report):
    record = record_in(convert(report, "otlp", "--color=yes", "--prefix=x"))
    moment = datetime.fromisoformat(report.timestamp).timestamp()
    top = report.crashed.frames[0]
    expected = {
        "service.name": "checkout", "service.version": "2.4.1", "process.pid": report.process.pid,
        "deployment.environment.name": "production", "severityNumber": 21,
        "timeUnixNano": str(round(moment * 1000) * 10**6), "log.record.uid": report.id,
        "exception.type": "SIGSEGV", "body": {"stringValue": report.cause.summary},
        "inquest.fingerprint": report.fingerprint, "inquest.annotation.user": "7",
        "code.function.name": top.function, "code.line.number": top.line,
        "process.executable.build_id.gnu": report.image_of(top).build_id}
    assert record.items() >= expected.items()
    assert re.search(rf"#0 +{top.function} .*\[inlined\]", record["exception.stacktrace"])
    assert "\033" not in record["exception.stacktrace"] and record["inquest.threads"]
    assert [(each["build_id"], each["size"]) for each in record["inquest.images"]] == [
        (image.build_id, image.size) for image in report.images]


def test_script_frames(convert, script_report):
    frames = stack_of(event_in(convert(script_report, "sentry")))["frames"]
    [pay] = [frame for frame in frames if frame.get("function") == "pay"]
    assert (pay["platform"], pay["lineno"], pay["in_app"]) == ("python", 3, True)
    assert "instruction_addr" not in pay
    assert not any(frame["in_app"] for frame in frames if frame["platform"] != "python")
    record = record_in(convert(script_report, "otlp"))
    assert re.search(r"pay \[python\] .*:3", record["exception.stacktrace"])
    assert record["service.name"].startswith("unknown_service:python3")


@pytest.mark.parametrize("step", ["write_through", "call_through"])
@pytest.mark.parametrize("format", ["sentry", "otlp"])
def test_what_is_withheld_stays_so(convert, crash, step, format):
    report = crash(f"{step}=0x736563726574").died_of(SIGSEGV)
    output = convert(report, format)
    assert f"<{report.signal.withheld}>" in output and "736563726574" not in output
    if format == "sentry":
        stack = stack_of(event_in(output))
        withheld = {name for name, each in report.crashed.registers.items() if each.withheld}
        assert withheld and not withheld & set(stack["registers"])
        assert all(frame.get("instruction_addr") != "0x0" for frame in stack["frames"])


def test_a_stall_is_an_error(convert, report):
    event = event_in(convert(as_stall(report), "sentry"))
    [exception] = event["exception"]["values"]
    assert (event["level"], exception["value"]) == ("error", "loop has not beaten for 900 ms")
    assert exception["mechanism"]["handled"]
    assert record_in(convert(as_stall(report), "otlp"))["severityNumber"] == 17


@hooked_ways
@pytest.mark.parametrize("steps, level, number", [((), "info", 9), (("deadlock",), "error", 17)])
def test_dump_takes_the_formats(living, way, steps, level, number):
    process = living(*steps, **way, release="7")
    event = event_in(output_of(process.dump_command("--format=sentry")))
    assert (event["level"], event["release"]) == (level, "7")
    threads = event["threads"]["values"]
    assert len(threads) == len(process.tids()) and all(each["stacktrace"] for each in threads)
    assert record_in(output_of(process.dump_command("--format=otlp")))["severityNumber"] == number


def test_a_report_without_an_id_keeps_one_identity(convert, crash):
    old = as_old(crash("inlined_write", symbolicate="off").died_of(SIGSEGV))
    identity = event_in(convert(old, "sentry", "--symbolicate=off"))["event_id"]
    named = json.loads(convert(old, "json"))
    assert len(named["threads"][0]["frames"]) > len(old["threads"][0]["frames"])
    assert event_in(convert(named, "sentry"))["event_id"] == identity
    assert record_in(convert(old, "otlp"))["log.record.uid"] == identity
    old["process"]["pid"] += 1
    assert event_in(convert(old, "sentry"))["event_id"] != identity


def test_the_hooks_own_line_converts(convert, crash):
    outcome = crash("null_write", backtracer="/bin/false")
    report = outcome.died_of(SIGSEGV, incomplete=True)
    event = event_in(convert(report, "sentry"))
    assert stack_of(event)["frames"][-1]["lineno"] == marker("null_write")[1]
    assert event["extra"]["inquest.incomplete"]


def test_doubts_about_frames_show(convert, report):
    frames = report["threads"][0]["frames"]
    frames[-2].update(follows_gap=True, trust="scan")
    stack = stack_of(event_in(convert(report, "sentry")))
    names = [each.get("function") for each in stack["frames"]]
    assert names[1:3] == [frames[-2]["function"] + " [guess]", "<frames are missing here>"]


def test_labels_that_sentry_would_drop_are_mended(convert, report):
    event = event_in(convert({**report, "release": "feature/x", "environment": "é" * 60}, "sentry"))
    assert (event["release"], event["environment"]) == ("feature-x", "é" * 30 + "...")
    for release, environment in ("latest", "None"), ("..", "."):
        event = event_in(convert({**report, "release": release, "environment": environment},
                                 "sentry"))
        assert (event["release"], event["environment"]) == (release + "-", environment + "-")


@pytest.mark.parametrize("step, adjustment", [
    ("inlined_write", "all"), ("call_through=0x736563726574", "all"), ("null_write", None)])
def test_sentry_is_told_when_its_first_address_is_a_return_address(convert, crash, step,
                                                                   adjustment):
    stack = stack_of(event_in(convert(crash(step).died_of(SIGSEGV), "sentry")))
    assert stack.get("instruction_addr_adjustment") == adjustment


@pytest.mark.sanitized
def test_a_thousand_threads_lose_those_that_repeat(convert, report):
    crashed, worker, _ = report["threads"]
    crowd = [{**worker, "tid": 10**7 + i} for i in range(1000)]
    odd = {**worker, "tid": 1, "frames": worker["frames"][1:]}
    holder = {**worker, "tid": 2}
    report["threads"] = [{**crashed, "waits_for": 2}, *crowd, odd, holder]
    event = event_in(convert(report, "sentry"))
    kept = [thread["id"] for thread in event["threads"]["values"]]
    assert {crashed["tid"], 1, 2, 10**7} < set(kept) and len(kept) > 30
    assert event["extra"]["inquest.threads_omitted"] == 1003 - len(kept) > 0
    assert f"{1003 - len(kept)} of 1003 threads" in event["extra"]["inquest.notes"][-1]


@pytest.mark.sanitized
def test_a_huge_stack_keeps_both_ends(convert, report):
    frame = report["threads"][0]["frames"][-1]
    report["threads"][0]["frames"] = [{**frame, "file": "a.c", "line": i + 1,
                                       "function": f"f{i}_" + "\1" * 3000} for i in range(400)]
    event = event_in(convert(report, "sentry"))
    frames = stack_of(event)["frames"]
    assert (frames[0]["lineno"], frames[-1]["lineno"]) == (400, 1) and len(frames) <= 250
    assert f"<{401 - len(frames)} frames omitted>" in [each["function"] for each in frames]
    assert any("were cut" in note for note in event["extra"]["inquest.notes"])


@pytest.mark.parametrize("format", ["sentry", "otlp"])
def test_a_program_cannot_write_them(inquest, crasher, tmp_path, format):
    outcome = run(inquest.preload(crasher, "null_write",
                                  options=f"format={format},json-to={tmp_path}/json"))
    assert outcome.status == -SIGSEGV and outcome.stderr.count("*** inquest: ") == 2
    [note] = Report.only_one_in((tmp_path / "json").read_text()).notes_with("bad-option")
    assert "are for 'inquest show'" in note and note in outcome.stderr
    refused = run(inquest.wrap("true", format=format))
    assert refused.status == 2 and "are for 'inquest show'" in refused.stderr


@pytest.fixture
def every_kind(report, script_report, crash, living):
    journal = {"name": "job", "entries": [{"number": 1, "label": "open", "tid": 7, "frames": []}]}
    return [{**report, "journals": [journal]}, script_report, as_stall(report), as_old(report),
            crash("overflow_stack").report, crash("call_through=0x736563726574").report,
            crash("with_logging_handler", "null_write").report,
            crash("null_write", backtracer="/bin/false").report,
            living().dump(), living("deadlock").dump()]


@pytest.mark.skipif(not os.environ.get("SENTRY_EVENT_SCHEMA"),
                    reason="no package has Sentry's event schema: set SENTRY_EVENT_SCHEMA to it")
def test_sentrys_own_schema_accepts_events(convert, every_kind):
    with open(os.environ["SENTRY_EVENT_SCHEMA"]) as schema:
        validator = jsonschema.Draft7Validator(json.load(schema))
    for each in every_kind:
        event = event_in(convert(each, "sentry"))
        validator.validate(event)
    assert not validator.is_valid({**event, "level": "grave"})


@pytest.mark.skipif(not os.environ.get("OTLP_PYTHON"),
                    reason="opentelemetry-proto is from conda-forge: run `make test-trackers`")
def test_opentelemetrys_own_definitions_accept_records(convert, every_kind, tmp_path):
    script = ("import sys\nfrom google.protobuf.json_format import Parse\n"
              "from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs\n"
              "for line in open(sys.argv[1], encoding='utf-8'):\n"
              "    Parse(line, logs.ExportLogsServiceRequest())")
    lines = "".join(convert(each, "otlp") for each in every_kind)
    for text, status in (lines, 0), (lines.replace("severityText", "severity"), 1):
        (tmp_path / "lines").write_text(text)
        outcome = run([os.environ["OTLP_PYTHON"], "-c", script, tmp_path / "lines"])
        assert outcome.status == status, outcome.stderr
