"""Python's frames, against what Python itself says. SCRIPTS_PYTHON names another build to test."""

import ast
import json
import os
import random
import shutil
import time
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness.living import every_way
from harness.process import output_of, run
from harness.programs import PROGRAMS

pytestmark = pytest.mark.full

SCENES = PROGRAMS / "scripts/python/scenes.py"
BUSY = PROGRAMS / "scripts/python/busy.py"
CHOSEN = os.environ.get("SCRIPTS_PYTHON")
BUILDS = [CHOSEN] if CHOSEN else ["/usr/bin/python3", "/usr/bin/python3-dbg"]
EVALUATOR = "_PyEval_EvalFrameDefault"


@pytest.fixture(scope="module", params=BUILDS, ids=lambda path: Path(path).name)
def python(request, tmp_path_factory):
    """A stripped copy, in a prefix that shares the original's libraries."""
    if not os.path.exists(request.param):
        pytest.skip(f"{request.param} is not installed")
    original = Path(request.param).resolve()
    prefix = tmp_path_factory.mktemp("python")
    (prefix / "bin").mkdir()
    (prefix / "lib").symlink_to(original.parent.parent / "lib")
    output_of(["strip", "-o", prefix / "bin/python", original])
    yield prefix / "bin/python"
    shutil.rmtree(prefix)


@pytest.fixture
def native(compiler):
    return compiler.build_library("scripts/python/native.c")


@pytest.fixture
def crash_in(inquest, python, native):
    def crash(scene, **options):
        outcome = run(inquest.wrap(python, SCENES, native, scene, format="json", limit=10000,
                                   symbolicate="fast", **options))
        return outcome.died_of(SIGSEGV), recorded_in(outcome.stdout)
    return crash


def recorded_in(output):
    return dict(json.loads(line) for line in output.splitlines() if line.startswith("["))


def script_frames(thread):
    return [[frame.function, frame.file, frame.line]
            for frame in thread.frames if frame.language == "python"]


def script_notes(report):
    return [note for note in report.notes or [] if note.code.startswith("script")]


def assert_as_recorded(report, recorded):
    assert {thread.tid: script_frames(thread) for thread in report.threads} == recorded
    assert not script_notes(report)
    for thread in report.threads:
        for frame, runner in zip(thread.frames, thread.frames[1:]):
            if frame.language and not runner.language:
                # Stripped, the evaluator's cold part has no name.
                assert runner.function in (EVALUATOR, None)


def assert_mixed(report, recorded):
    numbered = recorded.pop("next task")
    assert_as_recorded(report, recorded)
    tasks = {thread.script_name: thread.task for thread in report.threads}
    assert tasks == {"MainThread": None, "wörker-计": None, "with-dict": None,
                     "named-task": "tâche", "numbered-task": numbered}
    for thread in report.threads_in("native_call"):
        names = [(name or "").split(".")[-1] for name in thread.functions]
        assert names.index("callback") < names.index("native_call") < names.index("orders")
    assert len(report.threads_in("native_call")) == 2
    assert "hunter2" not in json.dumps(report)


def test_crash(crash_in, python):
    report, recorded = crash_in("mixed")
    assert report.cause.kind == "null-dereference"
    assert report.crashed.functions[0] == "native_crash"
    assert_mixed(report, recorded)
    has_gil = output_of([python, "-c", "import sys; print(getattr(sys, '_is_gil_enabled', int)())"])
    holders = [thread.tid for thread in report.threads if thread.holds_interpreter_lock]
    assert holders == ([] if has_gil == "False\n" else [report.crashed.tid])


@every_way
def test_dump(living, python, native, way):
    process = living(SCENES, native, "mixed", "rest", program=python, **way)
    report = process.dump("--limit=10000", "--symbolicate=fast")
    assert_mixed(report, recorded_in(process.output_so_far()))
    assert not any(thread.holds_interpreter_lock for thread in report.threads)
    process.child.stdin.close()
    assert process.finish().status == 0


@every_way
def test_picking_threads_by_name(living, python, native, way):
    process = living(SCENES, native, "mixed", "rest", program=python, **way)
    for thread in process.dump("--symbolicate=off").threads:
        picked, = process.dump("--symbolicate=off", f"--thread={thread.script_name}").threads
        assert (picked.tid, script_frames(picked)) == (thread.tid, script_frames(thread))


@pytest.mark.parametrize("scene", ["deep", "many", "at_exit"])
def test_scene(crash_in, scene):
    assert_as_recorded(*crash_in(scene))


def test_past_the_frames_that_keep_registers(crash_in):
    report, recorded = crash_in("very_deep")
    assert script_frames(report.crashed) == recorded[report.crashed.tid]


def test_turned_off(crash_in):
    report, _ = crash_in("at_exit", scripts="no")
    assert not script_frames(report.crashed) and not report.crashed.script_name


def test_finalising(crash_in):
    report, _ = crash_in("finalising")
    assert report.crashed.functions[0] == "native_crash"
    assert [name.split(".")[-1] for name, _, _ in script_frames(report.crashed)] == ["__del__"]


def test_subinterpreter(crash_in, python):
    if run([python, "-c", "import _testcapi"]).status:
        pytest.skip("this build has no _testcapi to start one with")
    report, recorded = crash_in("subinterpreter")
    frames = script_frames(report.crashed)
    assert frames[:2] == [["inner", "<string>", 3], ["<module>", "<string>", 4]]
    assert [frame[:2] for frame in frames[2:]] == [f[:2] for f in recorded[report.crashed.tid]]


def test_damaged_code(crash_in):
    report, _ = crash_in("damaged")
    assert report.crashed.functions[0] == "native_crash"
    assert not script_frames(report.crashed)
    assert "damaged" in script_notes(report)[0].text


def test_unknown_version(inquest, compiler):
    program = compiler.build("scripts/python/future.c", "-rdynamic")
    report = run(inquest.wrap(program, format="json", symbolicate="fast")).died_of(SIGSEGV)
    assert report.crashed.functions[0] == "main" and not script_frames(report.crashed)
    assert ["Python 3.99" in note.text for note in script_notes(report)] == [True]


def test_old_version(inquest, compiler):
    program = compiler.build("scripts/python/old.c", "-rdynamic")
    report = run(inquest.wrap(program, format="json", symbolicate="fast")).died_of(SIGSEGV)
    assert ["before 3.7" in note.text for note in script_notes(report)] == [True]


def assert_possible(frames, functions, lines):
    """Each line of busy.py is in its function, and calls what is above it."""
    callee = None
    for name, file, line in frames:
        name = name.split(".")[-1]
        if file == str(BUSY) and line and name != "<module>":
            assert line in functions[name], frames
            assert not callee or callee in lines[line - 1].partition("# -> ")[2].split(), frames
        elif file != str(BUSY) and not file.startswith("<"):
            assert (line or 0) <= Path(file).read_bytes().count(b"\n"), frames
            assert callee in (None, "compute", "render", "serve", "request", "encode"), frames
        callee = name if file == str(BUSY) else None


def dumps_of_busy(living, python):
    """A process has a time limit, so each serves for a hundred."""
    chance = random.Random(1)
    for left in range(int(os.environ.get("SCRIPTS_INSTANTS", 25)), 0, -100):
        process = living(BUSY, program=python, rests=False)
        for _ in range(min(left, 100)):
            time.sleep(chance.uniform(0, 0.01))
            yield process, process.dump("--limit=1000", "--symbolicate=off")
        process.child.stdin.close()
        assert process.finish().status == 0


def test_random_instants(living, python):
    source = BUSY.read_text()
    functions = {node.name: range(node.lineno - len(node.decorator_list), node.end_lineno + 1)
                 for node in ast.walk(ast.parse(source))
                 if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))}
    complete = total = 0
    for process, report in dumps_of_busy(living, python):
        assert sum(bool(thread.holds_interpreter_lock) for thread in report.threads) <= 1
        for thread in report.threads:
            frames = script_frames(thread)
            assert_possible(frames, functions, source.splitlines())
            root = "<module>" if thread.tid == process.pid else "_bootstrap"
            total += 1
            complete += bool(frames and frames[-1][0].endswith(root) and not any(
                f"thread {thread.tid}" in note.text for note in script_notes(report)))
    print(f"{complete} of {total} stacks are complete")
    assert complete >= 0.9 * total
