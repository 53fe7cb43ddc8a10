"""`inquest show`: finding reports in logs, and giving them symbols on another machine."""

import json
import shutil
from signal import SIGSEGV

import pytest

from harness import Report, elf, marker, output_of, run

pytestmark = pytest.mark.sanitized

TIME = "2026-03-04T05:06:07.123456789Z"
PIECE = 16 * 1024
DEEP = "[" * 500_000 + "]" * 500_000


@pytest.fixture
def show(inquest, tmp_path):
    def show_text(text, *flags):
        log = tmp_path / "input.log"
        log.write_bytes(text if isinstance(text, bytes) else text.encode())
        return run([inquest.command, "show", *flags, log])
    return show_text


@pytest.fixture
def long_line(crash):
    """A real report that a container runtime would split several times."""
    outcome = crash("with_workers=60", "null_write")
    outcome.died_of(SIGSEGV)
    assert len(outcome.stderr) > 2 * PIECE
    return outcome.stderr.rstrip("\n")


@pytest.fixture
def production(inquest, crasher, tmp_path):
    """The report of a stripped binary that is gone by now."""
    stripped = tmp_path / "service"
    output_of(["strip", "-o", stripped, crasher])
    outcome = run(inquest.wrap(stripped, "on_thread", "null_write", format="json", debug_dir=""))
    assert outcome.died_of(SIGSEGV).crashed.functions[0] is None
    stripped.unlink()
    return outcome.stderr


def pieces(line):
    return [line[start:start + PIECE] for start in range(0, len(line), PIECE)]


def docker_file(line):
    def record(text, stream):
        return json.dumps({"log": text, "stream": stream, "time": TIME}) + "\n"
    parts = pieces(line)
    parts[-1] += "\n"
    return "".join(record(part, "stderr") + record("GET /health\n", "stdout") for part in parts)


def cri_file(line):
    *first, last = pieces(line)
    return ("".join(f"{TIME} stderr P {part}\n{TIME} stdout F ping\n" for part in first)
            + f"{TIME} stderr F {last}\n")


def pretty(line, **arguments):
    return json.dumps(json.loads(line), indent=2, **arguments) + "\n"


LOG_FORMS = {
    "bare": lambda line: line,
    "among others": lambda line: f'up {{\n{{"level":"info"}}\n\xff\n{line}\ndown\n',
    "timestamp": lambda line: f"Mar 04 05:06:07 web1 orders[12]: {line} (end)\n",
    "crlf and bom": lambda line: f"\ufeff{line}\r\nbye\r\n",
    "rotated": lambda line: "\0" * 100 + line + "\n",
    "docker": docker_file,
    "docker of jq": lambda line: "".join(map(docker_file, pretty(line).splitlines())),
    "docker logs -t": lambda line: "".join(f"{TIME} {part}" for part in pieces(line)) + "\n",
    "cri": cri_file,
    "cri crlf": lambda line: cri_file(line).replace("\n", "\r\n"),
    "journal json": lambda line: json.dumps({"_PID": "12", "MESSAGE": line}) + "\n",
    "cloud export": lambda line: pretty(json.dumps([{"text": "up"}, {"text": line}])),
    "after many objects": lambda line: "{}" * 500_000 + json.dumps({"text": line}),
    "after a deep record": lambda line: f'{{"log":{DEEP}}}\n{line}',
    "shipper": lambda line: json.dumps({"at": TIME, "event": json.loads(line)}) + "\n",
    "logfmt": lambda line: f'time="{TIME}" level=error msg={json.dumps(line)} pod="a b"\n',
    "logfmt with braces": lambda line: f'a={{}} b={{c}} d="{{\\"" msg={json.dumps(line)}\n',
    "jq": pretty,
    "numbers as floats": lambda line: json.dumps(json.loads(line, parse_int=float)),
    "jq sorted crlf": lambda line: pretty(line, sort_keys=True).replace("\n", "\r\n"),
    "jq slurped": lambda line: pretty(f"[{line}]"),
}


@pytest.mark.parametrize("form", LOG_FORMS)
def test_a_report_comes_out_of_a_log_unchanged(show, long_line, form):
    outcome = show(LOG_FORMS[form](long_line), "--format=json", "--symbolicate=off")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert Report.only_one_in(outcome.stdout) == json.loads(long_line)


@pytest.mark.parametrize("name", ["inquest", "\\u0069nquest", "inque\\u0073t"])
def test_a_short_docker_record_is_searched(show, name):
    log = docker_file('{"inquest":"0.1.0","schema":1,"threads":[],"hostname":"here"}')
    outcome = show(log.replace("inquest", name), "--format=json")
    assert json.loads(outcome.stdout)["hostname"] == "here"


def test_a_stripped_report_gains_names_and_lines(show, production, crasher, tmp_path):
    build_id = elf.build_id(crasher)
    debug_file = tmp_path / "debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    shutil.copy(crasher, debug_file)
    outcome = show(production, "--format=json", "--debug-dir", tmp_path / "debug")
    assert outcome.status == 0
    frame = Report.only_one_in(outcome.stdout).crashed.frames[0]
    assert (frame.function, frame.place) == ("null_write", marker("null_write"))


@pytest.mark.parametrize("directory, has_lines", [("/nonexistent", True), ("", False)])
def test_the_default_debug_dir_follows_the_given_ones(show, production, directory, has_lines):
    outcome = show(production, "--format=json", f"--debug-dir={directory}")
    frames = Report.only_one_in(outcome.stdout).crashed.frames
    assert any(frame.function == "start_thread" and frame.line for frame in frames) == has_lines


def test_max_memory_limits_the_lookup(show, production):
    def notes(size):
        outcome = show(production, "--format=json", f"--max-memory={size}")
        return Report.only_one_in(outcome.stdout).notes_with("symbols-memory")
    assert notes("1") and not notes("none")


@pytest.mark.parametrize("also_cut", [False, True])
def test_notes_go_once_the_lines_are_there(show, production, crasher, tmp_path, also_cut):
    def state(text, *flags):
        report = json.loads(show(text, "--format=json", *flags).stdout)
        return {note["code"] for note in report.get("notes", [])}, report.get("incomplete", False)

    (tmp_path / "old").mkdir()
    shutil.copy("/bin/true", tmp_path / "old/service")
    report = json.loads(show(production, "--format=json", f"--debug-dir={tmp_path}/old").stdout)
    rest = {"thread-not-stopped"} if also_cut else set()
    report["notes"] += [{"code": code, "text": "thread 7 did not stop"} for code in rest]
    report["notes"].append({"code": "symbols-deadline",
                            "text": f"{tmp_path}/service may lack lines: time ran out"})
    text = json.dumps({**report, "incomplete": True})

    codes, incomplete = state(text)
    assert codes >= {"symbols-deadline", "debug-file-mismatch"} and incomplete
    assert state(text, f"--debug-dir={crasher.parent}") == (rest, also_cut)


def test_without_symbols_it_names_the_build_id_that_it_needs(show, production, crasher):
    outcome = show(production)
    assert outcome.status == 0
    assert f"build ID {elf.build_id(crasher)}" in outcome.stdout


def test_text_is_as_the_crash_would_have_printed_it(show, crash):
    def frames(text):
        return [line.split() for line in text.splitlines() if line.startswith("  #")]
    direct = crash("null_write", format="text")
    assert frames(show(crash("null_write").stderr).stdout) == frames(direct.stderr) != []


def test_a_shortened_stack_keeps_its_count(show, crash):
    def total(report):
        return sum(frame.omitted or 1 for frame in report.crashed.frames)
    outcome = crash("overflow_stack")
    shown = Report.only_one_in(show(outcome.stderr, "--format=json", "--limit=9").stdout)
    assert len(shown.crashed.frames) == 9
    assert total(shown) == total(outcome.died_of(SIGSEGV))


def test_fields_of_a_later_release_are_kept(show, crash):
    report = {**crash("null_write").report, "inquest": "9.0", "novelty": {"a": [1.5, None, True]}}
    assert json.loads(show(json.dumps(report), "--format=json").stdout) == report


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else []:
        yield from objects_in(inner)


@pytest.fixture
def every_part(crash):
    """A real overflow, with the parts that only other reports have."""
    report = json.loads(crash("on_thread", "overflow_stack").stderr)
    report["signal"]["sender"] = {"pid": 1, "uid": 0, "name": "init"}
    entry = {"number": 2, "label": "open", "tid": 7, "frames": report["threads"][0]["frames"][:2]}
    report.update(exception={"type": "E", "what": "no"}, stall={"name": "loop", "ms": 5},
                  annotations={"user": "7"}, notes=[{"code": "limit", "text": "a cap"}],
                  journals=[{"name": "job", "omitted": 1, "entries": [entry]}])
    assert "started_by" in report["threads"][0] and report["cause"]["cycle"]
    return json.loads(json.dumps(report))


def passed_through(show, reports):
    outcome = show("\n".join(map(json.dumps, reports)), "--format=json", "--symbolicate=off")
    assert outcome.status == 0
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def test_every_object_keeps_the_fields_of_a_later_release(show, every_part):
    for number, each in enumerate(list(objects_in(every_part))):
        each["novelty"] = {"number": [number, None, {"deep": False}]}
    assert passed_through(show, [every_part]) == [every_part]


@pytest.mark.parametrize("odd", ["later", None, False, 0, -2.5, 1 << 40, [], [{"a": 1}, 5], {}])
def test_any_field_keeps_a_value_that_is_not_understood(show, every_part, odd):
    """Among them are the kinds of reports, frames and causes, trusts and the codes of notes."""
    reports, seen = [], {"inquest", "schema", "threads"}
    for each in list(objects_in(every_part)):
        shape = tuple(each)
        for key, value in list(each.items()):
            if (shape, key) not in seen and key not in seen:
                seen.add((shape, key))
                each[key] = odd
                reports.append(json.loads(json.dumps(every_part)))
                each[key] = value
    assert len(reports) > 80
    for shown, report in zip(passed_through(show, reports), reports, strict=True):
        assert json.dumps(shown, sort_keys=True) == json.dumps(report, sort_keys=True)


def test_odd_elements_and_several_gaps_are_kept(show, every_part):
    frames = every_part["threads"][0]["frames"]
    frames[1:1] = [{"omitted": 3, "why": "async"}, {"omitted": 4}, {"await": "x"}, 5, None]
    every_part["notes"] += [{"code": f"later-{i}", "text": "x"} for i in range(70)]
    for name in "threads", "images", "journals", "notes":
        every_part[name] += [7, {}, None]
    assert passed_through(show, [every_part]) == [every_part]
    assert "... 4 frames omitted" in show(json.dumps(every_part)).stdout


def test_a_frame_that_expands_keeps_its_fields(inquest, compiler, show, tmp_path):
    program = compiler.build("wrappers.cc", "-D_FORTIFY_SOURCE=2")
    report = json.loads(run(inquest.wrap(program, format="json", symbolicate="off")).stderr)
    stored = report["threads"][0]["frames"]
    for number, frame in enumerate(stored):
        frame.update(number=number, trust="later")
    shown = json.loads(show(json.dumps(report), "--format=json").stdout)["threads"][0]["frames"]
    assert len(shown) > len(stored) and any("file" in frame for frame in shown)
    for frames in stored, shown:  # the mark goes to one of the calls
        assert sum(frame.pop("culprit", 0) for frame in frames) == 1
    assert all(frame.items() >= stored[frame["number"]].items() for frame in shown)
    assert [each["number"] for each in shown if "inlined" not in each] == list(range(len(stored)))


@pytest.mark.parametrize("about, stays", [
    ("service", False), ("other", True),
    (None, False),  # as the first release stored it, with the image only in the text
])
def test_a_note_goes_by_its_image_and_not_its_text(show, production, crasher, tmp_path, about,
                                                   stays):
    report = json.loads(production)
    report["threads"][0]["frames"].insert(
        1, {"address": "0x9", "image": len(report["images"]), "offset": "0x9"})
    report["images"].append({"path": f"{tmp_path}/other"})
    note = {"code": "symbols-deadline", "text": f"{tmp_path}/service may lack lines"}
    report["notes"] = [{**note, "image": f"{tmp_path}/{about}"} if about else note]
    shown = json.loads(show(json.dumps(report), "--format=json",
                            f"--debug-dir={crasher.parent}").stdout)
    assert (note["text"] in [each["text"] for each in shown["notes"]]) == stays
    assert [each["image"] for each in shown["notes"] if each["code"] == "no-symbols"] == \
        [f"{tmp_path}/other"]


def test_every_report_shows_and_a_cut_one_is_named(show, crash):
    first, second = crash("null_write"), crash("null_write")
    cut = first.stderr[:first.stderr.index('"threads":') + len('"threads":')]
    outcome = show(f"{first.stderr}{cut}\n{second.stderr}", "--format=json")
    assert [report.process.pid for report in Report.all_in(outcome.stdout)] == \
        [first.pid, second.pid]
    assert outcome.status == 1
    assert "the report at line 2 is cut short" in outcome.stderr


@pytest.mark.parametrize("wrap", [list, lambda items: {"events": items}], ids=["list", "object"])
def test_every_report_in_one_record_shows(show, crash, wrap):
    crashes = crash("null_write"), crash("null_write")
    export = json.dumps(wrap([{"message": each.stderr} for each in crashes]))
    shown = Report.all_in(show(export, "--format=json").stdout)
    assert [report.process.pid for report in shown] == [each.pid for each in crashes]


@pytest.mark.parametrize("text, cause", [
    ("", "no JSON report"),
    ('{"level":"info"}\n', "no JSON report"),
    ("*** inquest: a (pid 1) crashed ***\n", "use format=json"),
    ("*** inquest: a (pid 1) crashed ***\n".encode("utf-16"), "add json-to="),
    ('{"inquest":"0.1.0","schema":1,"kind":"cra', "cut short"),
    ('{"inquest":"0.1.0","schema":1,"kiGET /index"nd":1}', "damaged"),
    ('{"inquest":"9.0","schema":2,"threads":[]}', "schema"),
    ('{"inquest":"0.1.0","schema":1,"threads":7}', "no list of threads"),
    pytest.param(f'{{"inquest":"0.1.0","schema":1,"threads":{DEEP}}}', "256 deep", id="deep"),
    (json.dumps({"MESSAGE": '{"inquest":"0.1.0","sch'}), "cut short"),
    ('msg="{\\"inquest\\":\\"0.1.0\\",\\', "cut short"),
])
def test_what_cannot_be_shown_names_its_cause(show, text, cause):
    outcome = show(text)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert cause in outcome.stderr


def test_text_from_a_report_stays_text(show):
    nasty = "\x1b[2J\nx"
    frame = {"address": "0x1", "image": 0, "function": nasty, "file": nasty}
    report = {"inquest": "1", "schema": 1, "process": {"name": nasty},
              "signal": {"name": nasty, "code": nasty},
              "threads": [{"name": nasty, "registers": {nasty: {}},
                           "frames": [frame, {"address": "0x2", "image": 9}, 5]}],
              "images": [{"path": nasty, "build_id": nasty}],
              "notes": [{"code": nasty, "text": nasty}]}
    outcome = show(json.dumps(report))
    assert outcome.status == 0
    assert "\x1b" not in outcome.stdout and "\nx" not in outcome.stdout
    assert "\\x1b[2J\\x0ax" in outcome.stdout


def test_standard_input_and_missing_files(inquest, crash, tmp_path):
    (tmp_path / "report").write_text(crash("null_write").stderr)
    with open(tmp_path / "report") as stream:
        assert "null_write" in output_of([inquest.command, "show"], stdin=stream)
        twice = run([inquest.command, "show", "-", "-"], stdin=stream)
        assert twice.stderr.count("no JSON report in standard input") == 2
    outcome = run([inquest.command, "show", "absent", "report", "--threads=crashed"], cwd=tmp_path)
    assert outcome.status == 1
    assert "cannot open absent" in outcome.stderr and "null_write" in outcome.stdout
    assert run([inquest.command, "show", "--signals=SEGV", "report"]).status == 2


def test_stored_names_are_demangled_in_text(inquest, compiler, show):
    program = compiler.build("shapes.cc")
    stored, readable = (run(inquest.wrap(program, format="json", demangle=demangle)).stderr
                        for demangle in ("no", "yes"))
    mangled, name = next((old, new) for old, new in zip(
        *(Report.only_one_in(text).crashed.functions for text in (stored, readable)))
        if old != new)
    assert name.partition("(")[0] in show(stored).stdout and mangled not in show(stored).stdout
    assert mangled in show(stored, "--demangle=no").stdout
    assert show(stored, "--format=json").stdout == stored


def test_a_debug_dir_that_is_not_there_is_named(show, production, tmp_path):
    outcome = show(production, f"--debug-dir={tmp_path}:{tmp_path}/biulds")
    assert outcome.status == 0 and "crashed: SIGSEGV" in outcome.stdout
    assert outcome.stderr.splitlines() == [
        f"inquest: warning: cannot read debug-dir {tmp_path}/biulds: No such file or directory"]
