"""Node's script frames are those that V8 itself reports."""

import json
import os
import random
import re
import shutil
import time
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import machine, run
from harness.living import Living, every_way
from harness.process import output_of
from harness.programs import PROGRAMS

pytestmark = pytest.mark.full
x86_only = pytest.mark.skipif(machine.CPU != "x86_64", reason="V8 is read only on x86-64")

ORACLE = PROGRAMS / "scripts/v8/oracle.js"
BUSY = PROGRAMS / "scripts/v8/busy.js"
INSTANTS = int(os.environ.get("SCRIPTS_INSTANTS", 25))


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """The command line of a stripped copy."""
    folder = tmp_path_factory.mktemp("node")
    program = Path(shutil.which(os.environ.get("SCRIPTS_NODE", "node"))).resolve()
    libraries = [Path(path) for path in re.findall(r"=> (\S+)", output_of(["ldd", program]))]
    libnode = next((path for path in libraries if path.name.startswith("libnode")), None)
    original = libnode or program
    output_of(["strip", "-o", folder / original.name, original])
    if libnode:
        shutil.copy(program, folder)
    yield ["env", f"LD_LIBRARY_PATH={folder}:{original.parent}", folder / program.name]
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def addon(compiler):
    return compiler.build_library("scripts/v8/addon.c")


def script_frames(thread):
    return [frame for frame in thread.frames if frame.language == "javascript"]


def assert_matches_oracle(thread, output):
    """Builtins have no file, and V8 shows only some of them."""
    expected = [site for site in json.loads(output.splitlines()[0]) if site["file"]]
    arrival, *frames = [frame for frame in script_frames(thread) if frame.file]
    assert (arrival.function, arrival.file) == ("arrive", str(ORACLE))
    assert "addon.exports[action]()" in ORACLE.read_text().splitlines()[arrival.line - 1]
    assert ([(frame.file, frame.line, frame.column) for frame in frames] ==
            [(site["file"], site["line"], site["column"]) for site in expected])
    for frame, site in zip(frames, expected):
        # Node renames some of its own functions as it runs.
        if not frame.file.startswith("node:"):
            assert frame.function == (site["function"] or "<anonymous>")


@x86_only
@pytest.mark.parametrize("tier", ["interpreter", "sparkplug", "maglev", "maglev-invalidated",
                                  "turbofan", "turbofan-invalidated"])
def test_crash(inquest, node, addon, tier):
    flags = [] if tier == "interpreter" else ["--allow-natives-syntax"]
    if tier.startswith("maglev"):
        if run([*node, "--maglev", "-p", "process.versions.v8 > '12' && "
                "process.config.variables.v8_enable_maglev"]).stdout != "1\n":
            pytest.skip("this build has no Maglev")
        flags.append("--maglev")
    outcome = run(inquest.preload(*node, *flags, ORACLE, addon, "crash", tier))
    report = outcome.died_of(SIGSEGV)
    assert report.cause["kind"] == "null-dereference"
    assert_matches_oracle(report.crashed, outcome.stdout)
    assert report.crashed.passes_through("addon_crash", "arrive", "outer", "forEach",
                                         "__libc_start_main")
    frames = script_frames(report.crashed)
    assert any(frame.inlined for frame in frames) == tier.startswith(("maglev", "turbofan"))
    if tier == "sparkplug":
        assert report.crashed.frame("outer").image is None
    assert not [note for note in report.notes or [] if note["code"].startswith("scripts")]


@x86_only
@every_way
def test_dump_of_a_worker(living, node, addon, way):
    process = living(*node[1:], ORACLE, addon, "sleep", "interpreter", "worker", program=node[0],
                     **way)
    [thread] = process.dump().threads_in("addon_sleep")
    assert thread.tid != process.pid
    assert_matches_oracle(thread, process.output_so_far())
    process.child.stdin.close()
    assert process.finish().status == 0


def test_unknown_version(inquest, node, addon):
    outcome = run(inquest.preload(*node, ORACLE, addon, "crashInTheFuture", "interpreter"))
    report = outcome.died_of(SIGSEGV)
    assert "V8 99." in str(report.notes_with("scripts-unknown"))
    assert "addon_crash" in report.crashed.functions and not script_frames(report.crashed)


@pytest.mark.skipif(machine.CPU == "x86_64", reason="V8 is read on x86-64")
def test_other_cpus_get_a_note(inquest, node, addon):
    report = run(inquest.preload(*node, ORACLE, addon, "crash", "interpreter")).died_of(SIGSEGV)
    assert report.notes_with("scripts-unknown") and not script_frames(report.crashed)


def busy_functions():
    """For each function of busy.js, its lines and what each of those calls."""
    functions, lines = {}, {}
    for number, text in enumerate(BUSY.read_text().splitlines(), 1):
        if start := re.match(r"(?:function\*?|class) (\w+)", text):
            lines = functions[start[1]] = {}
        lines[number] = text.partition("// calls ")[2]
        if text == "}":
            lines = {}
    return functions


@pytest.fixture
def busy(inquest, node):
    with Living(inquest, inquest.wrap(*node, BUSY), timeout=120 + INSTANTS) as process:
        process.wait_for_output()
        yield process


@x86_only
def test_random_instants(busy):
    functions = busy_functions()
    chance = random.Random(1)
    complete = working = 0
    for _ in range(INSTANTS):
        time.sleep(chance.uniform(0, 0.02))
        report = busy.dump("--symbolicate=off")
        thread = next(thread for thread in report.threads if thread.tid == busy.pid)
        is_partial = report.notes_with("scripts-partial")
        frames = [frame for frame in script_frames(thread) if frame.file == str(BUSY)]
        for frame in frames:
            assert frame.function in functions or frame.function == "<anonymous>"
            assert frame.line in {None, *functions.get(frame.function, [frame.line])}, frames
        for callee, caller in zip(frames, frames[1:]):
            calls = functions[caller.function]
            assert callee.function in ([calls[caller.line]] if caller.line else calls.values())
        working += bool(frames)
        complete += (not is_partial and bool(frames) and frames[-1].function == "turn" and
                     all(frame.line for frame in frames[1:]))
    print(f"{complete} of {INSTANTS} stacks complete, {working} with frames of the script")
    # At the other instants, the event loop is collecting garbage.
    assert working >= INSTANTS * 0.4 and complete >= working * 0.5
    busy.child.stdin.close()
    assert busy.finish().status == 0
