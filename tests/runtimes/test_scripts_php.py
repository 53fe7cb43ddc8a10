"""PHP's frames, with debug_backtrace() as the oracle. SCRIPTS_PHP names another build."""

import json
import os
import random
import re
import shutil
import socket
import struct
import time
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import PROGRAMS, Process, Report, output_of, run, wait_until
from harness.living import Living

pytestmark = pytest.mark.full

CALLS = PROGRAMS / "scripts/php/calls.php"
BUSY = PROGRAMS / "scripts/php/busy.php"
SCENES = ["methods", "callbacks", "anonymous", "generators", "files", "destructors", "exceptions",
          "handlers", "fibers", "recursion"]
STARTERS = ["zend_execute", "zend_call_function", "zend_generator_resume"]
every_mode = pytest.mark.parametrize("mode", ["interpreter", "tracing", "function"])


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    original = Path(os.environ.get("SCRIPTS_PHP") or shutil.which("php")).resolve()
    prefix = tmp_path_factory.mktemp("php")
    (prefix / "bin").mkdir()
    (prefix / "lib").symlink_to(original.parent.parent / "lib")  # for its run path
    output_of(["strip", "-o", prefix / "bin/php", original])
    return prefix / "bin/php"


@pytest.fixture
def php(stripped, mode):
    if mode == "interpreter":
        return [stripped]
    argv = [stripped, "-dopcache.enable_cli=1", "-dopcache.file_update_protection=0",
            "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={mode}"]
    if run([*argv, "-r", "echo opcache_get_status()['jit']['on'];"]).stdout != "1":
        pytest.skip("this build of PHP has no JIT")
    return argv


def script_frames(thread):
    return [(frame.function, frame.file, frame.line)
            for frame in thread.frames if frame.language == "php"]


def expected_frames(output, innermost):
    """debug_backtrace() gives each function the place of its call, which is in the next one."""
    line, trace = json.loads(output.splitlines()[0])
    names = ["::".join(call[key].partition("\0")[0] for key in ("class", "function") if key in call)
             for call in trace]
    places = [(str(CALLS), line), *((call.get("file"), call.get("line")) for call in trace)]
    return [(innermost, None, None),
            *((name, *place) for name, place in zip([*names, "{main}"], places))]


def assert_in_place(report, thread):
    """C code that calls back stands between its callback and the script that called it."""
    assert not [note for note in report.notes or [] if note["code"].startswith("scripts")]
    frames = thread.frames
    for index, frame in enumerate(frames):
        if frame.language:
            evaluator, starter = [later for later in frames[index:] if not later.language][:2]
            assert evaluator.function in ("execute_ex", None)  # or its cold part, or the JIT's code
            assert starter.function in STARTERS
        if frame.language and frame.function in ("array_map", "usort"):
            assert not frames[index - 1].language


@every_mode
@pytest.mark.parametrize("scene", SCENES)
def test_crash(inquest, php, mode, scene):
    if scene == "fibers" and output_of([*php, "-r", "echo PHP_VERSION;"]).startswith("8.0."):
        pytest.skip("fibers came with PHP 8.1")
    outcome = run(inquest.wrap(*php, CALLS, scene, "crash", format="json", limit="none"))
    report = outcome.died_of(SIGSEGV)
    assert script_frames(report.crashed) == expected_frames(outcome.stdout, "posix_kill")
    if scene == "fibers":
        assert report.notes_with("scripts-unpaired")
        assert report.crashed.passes_through("Shop\\stop", "zend_call_function", "Shop\\callbacks")
    else:
        assert_in_place(report, report.crashed)
    if mode == "function":
        assert any(frame.image is None for frame in report.crashed.frames)


@every_mode
@pytest.mark.parametrize("asked", [False, True], ids=["traced", "asked"])
def test_dump(inquest, php, without_ptrace, asked):
    with Living(inquest, inquest.wrap(*php, CALLS, "callbacks", "wait"),
                asker=without_ptrace if asked else ()) as process:
        process.wait_for_output()
        process.wait_for_states("S")
        report = process.dump()
        process.child.stdin.close()
        outcome = process.finish()
    assert outcome.status == 0
    assert script_frames(report.threads[0]) == expected_frames(outcome.stdout, "fgets")
    assert_in_place(report, report.threads[0])


@every_mode
def test_running_script_never_has_a_stale_line(inquest, php, mode, tmp_path):
    """The engine last saved its place on line 2."""
    script = tmp_path / "spin.php"
    script.write_text('<?php function spin() {\nfwrite(STDOUT, "ready\\n");\n'
                      'for ($i = 1; $i; $i = $i % 7 + 1); }\nspin();')
    with Living(inquest, [*php, script]) as process:
        process.wait_for_output()
        time.sleep(0.2)
        frames = script_frames(process.dump().threads[0])
    line = 3 if mode == "interpreter" else None
    assert frames == [("spin", str(script), line), ("{main}", str(script), 4)]


def fastcgi_request(**parameters):
    def record(kind, body):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body
    pairs = b"".join(struct.pack(">II", len(key) | 1 << 31, len(value) | 1 << 31) +
                     (key + value).encode() for key, value in parameters.items())
    return record(1, struct.pack(">H6x", 1)) + record(4, pairs) + record(4, b"") + record(5, b"")


def test_fpm(inquest, pytestconfig, tmp_path):
    servers = Path(pytestconfig.getoption("--build")).resolve() / "servers"
    fpm = next(servers.glob("usr/sbin/php-fpm*"), None)
    if not fpm:
        pytest.skip("`make stock-servers` has not unpacked php-fpm")
    address, reports, trace = tmp_path / "socket", tmp_path / "reports", tmp_path / "trace"
    (tmp_path / "conf").write_text(f"error_log = {tmp_path}/log\n[www]\nlisten = {address}\n"
                                   "pm = static\npm.max_children = 1\n")
    argv = [fpm, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", tmp_path / "conf",
            "-n", "-dextension=posix", "-dzend_extension=opcache"]
    with Process(inquest.wrap(*argv, format="json", output_to=reports)) as master:
        wait_until(master.children)
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(address))
            client.sendall(fastcgi_request(SCRIPT_FILENAME=str(CALLS), REQUEST_METHOD="GET",
                                           SCENE="callbacks", ENDING="crash", TRACE_TO=str(trace)))
            wait_until(lambda: "exited on signal 11" in (tmp_path / "log").read_text())
        master.child.terminate()  # it has left our process group, with its workers
        master.finish()
    report = Report.only_one_in(reports.read_text())
    assert script_frames(report.crashed) == expected_frames(trace.read_text(), "posix_kill")
    assert_in_place(report, report.crashed)


def test_thread_safe_build_gets_a_note(inquest, compiler):
    program = compiler.build("scripts/php/thread_safe.c", "-rdynamic")
    report = run(inquest.wrap(program, format="json")).died_of(SIGSEGV)
    assert "thread-safe PHP 8.2.7" in str(report.notes_with("scripts-unknown"))
    assert not script_frames(report.crashed)


def busy_lines():
    """For each function of busy.php, the text of its lines by number."""
    functions, lines = {}, {}
    for number, text in enumerate(BUSY.read_text().splitlines(), 1):
        if match := re.match(r"function (\w+)", text):
            lines = functions[match[1]] = {}
        lines[number] = text
    return {**functions, "{main}": dict([lines.popitem()])}


def assert_possible(frames, functions):
    for callee, (name, file, line) in zip([None, *(frame[0] for frame in frames)], frames):
        if name not in functions:
            assert (file, line) == (None, None) and callee == ("compare" if callee else None)
            assert not callee or name == "usort"
            continue
        assert file == str(BUSY) and line in [None, *functions[name]], frames
        if callee:
            word = callee.removesuffix("::__construct")
            assert line and re.search(rf"\b{word}\(", functions[name][line]), frames


@every_mode
def test_random_instants(inquest, php, mode):
    count = int(os.environ.get("SCRIPTS_INSTANTS", 25))
    functions, pauses = busy_lines(), random.Random(1)
    complete = placed = with_line = 0
    with Living(inquest, [*php, BUSY], timeout=60 + count) as process:
        process.wait_for_output()
        for _ in range(count):
            time.sleep(pauses.uniform(0, 0.005))
            report = process.dump()
            frames = script_frames(report.threads[0])
            assert_possible(frames, functions)
            if frames and frames[-1][0] == "{main}":
                complete += 1
                placed += not report.notes_with("scripts-unpaired")
                with_line += all(line for _, file, line in frames if file)
        process.child.stdin.close()
        assert process.finish().status == 0
    print(f"{mode}, of {count}: {complete} complete, {placed} in place, {with_line} with all lines")
    assert complete >= 0.9 * count
