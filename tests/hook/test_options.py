"""Each option changes what it says it does."""

import os
import pty
import stat
from signal import SIGABRT, SIGQUIT, SIGSEGV

import pytest

from harness import Report, elf, marker, run

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("value", ["no", "tty"])
def test_enable_off(crash, value):
    outcome = crash("null_write", enable=value)
    assert (outcome.status, outcome.stderr) == (-SIGSEGV, "")


def test_enable_tty_on_a_terminal(inquest, crasher):
    with_terminal = inquest.wrap(crasher, "null_write", enable="tty", format="json",
                                 output_to="stdout")
    controller, terminal = pty.openpty()
    with open(controller), open(terminal):
        outcome = run(with_terminal, stderr=terminal)
    assert outcome.status == -SIGSEGV
    assert Report.only_one_in(outcome.stdout).process.pid == outcome.pid


def test_signals(crash):
    quit_step = f"raise_signal={SIGQUIT.value}"
    crash(quit_step, signals="QUIT+ABRT").died_of(SIGQUIT)
    crash("call_abort", signals="QUIT+ABRT").died_of(SIGABRT)
    unlisted, by_default = crash("null_write", signals="QUIT+ABRT"), crash(quit_step)
    assert (unlisted.status, unlisted.stderr) == (-SIGSEGV, "")
    assert (by_default.status, by_default.stderr) == (-SIGQUIT, "")


def test_no_deadline(crash):
    assert crash("null_write", deadline="none").died_of(SIGSEGV).crashed.frames[0].line


@pytest.mark.parametrize("spelling", ["stdout", "-"])
def test_output_to_stdout(crash, spelling):
    outcome = crash("null_write", output_to=spelling, format="text")
    assert (outcome.status, outcome.stderr) == (-SIGSEGV, "")
    assert outcome.stdout.startswith("*** inquest: crasher")
    assert outcome.stdout.count("*** inquest:") == 2


def test_output_to_a_file_appends(crash, tmp_path):
    log = tmp_path / "crash, at night.log"
    outcomes = [crash("null_write", output_to=log) for _ in range(2)]
    assert {(outcome.status, outcome.stderr) for outcome in outcomes} == {(-SIGSEGV, "")}
    assert ([report.process.pid for report in Report.all_in(log.read_text())]
            == [outcome.pid for outcome in outcomes])
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_output_to_a_directory_makes_a_file_per_report(crash, tmp_path):
    outcomes = [crash("null_write", output_to=tmp_path) for _ in range(2)]
    assert {(outcome.status, outcome.stderr) for outcome in outcomes} == {(-SIGSEGV, "")}
    files = list(tmp_path.iterdir())
    assert ({Report.only_one_in(file.read_text()).process.pid for file in files}
            == {outcome.pid for outcome in outcomes})
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_output_is_not_created_until_a_crash(crash, tmp_path):
    assert crash(output_to=tmp_path / "log").status == 0
    assert not os.listdir(tmp_path)


def test_output_falls_back_to_stderr(crash, tmp_path):
    report = crash("null_write", output_to=tmp_path / "absent/log").died_of(SIGSEGV)
    [note] = report.notes_with("output-failed")
    assert "No such file or directory" in note


def test_relative_output_is_resolved_at_load(inquest, crasher, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    argv = inquest.preload(crasher, "in_directory=elsewhere", "null_write",
                           options="format=json,output-to=log")
    outcome = run(argv, cwd=tmp_path)
    assert outcome.status == -SIGSEGV
    assert Report.only_one_in((tmp_path / "log").read_text()).process.pid == outcome.pid


@pytest.mark.parametrize("value, count", [("all", 3), ("crashed", 1)])
def test_threads(crash, value, count):
    report = crash("with_workers=2", "null_write", threads=value).died_of(SIGSEGV)
    assert len(report.threads) == count
    assert report.crashed.functions[0] == "null_write"


@pytest.mark.parametrize("value, shown", [
    ("none", [False, False]), ("crashed", [True, False]), ("all", [True, True])])
def test_registers(crash, value, shown):
    report = crash("with_workers=1", "null_write", registers=value).died_of(SIGSEGV)
    assert ["registers" in thread for thread in report.threads] == shown


@pytest.mark.parametrize("value", ["none", "mentioned"])
def test_json_lists_the_images_that_frames_mention(crash, value):
    report = crash("null_write", images=value).died_of(SIGSEGV)
    assert {frame.image for frame in report.crashed.frames} == set(range(len(report.images)))


@pytest.mark.parametrize("value, own, unmentioned", [
    ("none", False, False), ("mentioned", True, False), ("all", True, True)])
def test_images_in_text(crash, crasher, value, own, unmentioned):
    outcome = crash("null_write", images=value, format="text")
    assert outcome.status == -SIGSEGV
    assert (elf.build_id(crasher) in outcome.stderr) == own
    assert ("ld-linux" in outcome.stderr) == unmentioned


def test_all_images_in_json(crash, inquest):
    report = crash("null_write", images="all").died_of(SIGSEGV)
    build_ids = {image.path: image.build_id for image in report.images}
    assert build_ids[str(inquest.hook)] == elf.build_id(inquest.hook)


def test_limit_and_top(crash):
    def stack(**options):
        thread = crash("at_depth=100", "inlined_write", **options).died_of(SIGSEGV).crashed
        return [frame.omitted or (frame.function, frame.offset) for frame in thread.frames]

    whole = stack(limit="none")
    size = len(whole)
    assert [function for function, _ in whole].count("descend") == 100
    assert stack() == [*whole[:47], size - 63, *whole[-16:]]
    assert stack(limit=10, top=3) == [*whole[:6], size - 9, *whole[-3:]]
    assert stack(limit=3, top=0) == [*whole[:2], size - 2]
    assert stack(limit=size) == whole
    assert stack(limit=size - 1, top=1) == [*whole[:-3], 2, whole[-1]]


CALLERS = ["descend", "descend", "at_depth", "proceed", "main"]
FRAME_POINTERS = ["-O0", "-fno-omit-frame-pointer"]
NO_TABLES = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


@pytest.mark.parametrize("value, flags, trust", [
    ("auto", FRAME_POINTERS, "cfi"),
    ("precise", FRAME_POINTERS, "cfi"),
    ("fast", FRAME_POINTERS, "frame-pointer"),
    ("auto", FRAME_POINTERS + NO_TABLES, "frame-pointer"),
])
def test_unwind(inquest, compiler, value, flags, trust):
    program = compiler.build("crasher/*.c", *flags)
    argv = inquest.wrap(program, "at_depth=2", "null_write", unwind=value, format="json")
    thread = run(argv).died_of(SIGSEGV).crashed
    assert thread.functions[:7] == ["null_write", "proceed", *CALLERS]
    assert {frame.trust for frame in thread.frames[1:7]} == {trust}


def test_precise_unwinding_stops_without_tables(inquest, compiler):
    program = compiler.build("crasher/*.c", *FRAME_POINTERS, *NO_TABLES)
    argv = inquest.wrap(program, "null_write", unwind="precise", format="json")
    report = run(argv).died_of(SIGSEGV)
    assert report.crashed.functions == ["null_write"]
    assert report.notes_with("no-unwind-info")


@pytest.mark.parametrize("value, function, place", [
    ("full", "inner_inline", marker("inner_inline")),
    ("fast", "inlined_write", (None, None)),
    ("off", None, (None, None)),
])
def test_symbolicate(crash, crasher, value, function, place):
    report = crash("inlined_write", symbolicate=value).died_of(SIGSEGV)
    top = report.crashed.frames[0]
    assert (top.function, top.place) == (function, place)
    assert top.offset and report.image_of(top).build_id == elf.build_id(crasher)


def test_demangle_off(inquest, compiler):
    argv = inquest.wrap(compiler.build("shapes.cc"), demangle="no", format="json")
    assert run(argv).died_of(SIGSEGV).crashed.functions[0] == "_ZNK8geometry7PolygonIdEixEi"


@pytest.mark.parametrize("text", [
    " Format = JSON ,, THREADS=Crashed ,\r\n",
    "threads=all,format=text,threads=crashed,format=json",
    "enable=On,demangle=0,signals=sigsegv + abrt,deadline=10 S,format=json,threads=crashed",
    "signals=ABRT, bus,SIGSEGV,interactive=never,color=auto,format=json,threads=crashed",
    "signals=ABRT,,SEGV, ,format=json,threads=crashed",
    "signals=ABRT,SEGV\nformat=json,threads=crashed",
    "signals=ABRT\\,SEGV,format=json,threads=crashed",
])
def test_messy_spelling(inquest, crasher, text):
    argv = inquest.preload(crasher, "with_workers=1", "null_write", options=text)
    report = run(argv).died_of(SIGSEGV)
    assert len(report.threads) == 1
    assert not report.notes_with("bad-option")


@pytest.mark.parametrize("item, culprit", [
    ("treads=crashed", "treads"), ("threads=crashd", "crashd"), ("threads", "threads"),
    ("signals=ABRT+KILL", "KILL"), ("enable=nope", "nope"), ("deadline=soon", "soon"),
    ("output-to=none", "none"), ("json-to=yes", "yes"), ("signals=BUS,ABTR,SEGV", "ABTR"),
])
def test_bad_option_under_a_preload(inquest, crasher, item, culprit):
    options = f"{item},format=json"
    healthy = run(inquest.preload(crasher, options=options))
    assert (healthy.status, healthy.stdout, healthy.stderr) == (0, "survived\n", "")

    argv = inquest.preload(crasher, "with_workers=1", "null_write", options=options)
    report = run(argv).died_of(SIGSEGV)
    assert len(report.threads) == 2
    [note] = report.notes_with("bad-option")
    assert culprit in note
