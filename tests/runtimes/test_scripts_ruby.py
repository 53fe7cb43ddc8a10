"""Ruby's frames are those that caller_locations gives. SCRIPTS_RUBY names another ruby."""

import os
import random
import re
import shutil
import time
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, output_of, run
from harness.living import Living

pytestmark = pytest.mark.full

RUBY = os.environ.get("SCRIPTS_RUBY", "ruby")
SCRIPTS = PROGRAMS / "scripts/ruby"


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A stripped copy of its libruby."""
    maps = output_of([RUBY, "-e", "print File.read('/proc/self/maps')"])
    original = Path(re.search(r"/\S*/libruby\S*", maps)[0])
    copy = tmp_path_factory.mktemp("ruby") / original.name
    output_of(["strip", "-o", copy, original])
    return copy


def command(library, *flags):
    return ["env", "LC_ALL=C.UTF-8", "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"', library,
            RUBY, "--disable-gems", *flags]


@pytest.fixture(params=["interpreted", "yjit"])
def ruby(request, library):
    if request.param == "interpreted":
        return command(library)
    if run([RUBY, "--yjit", "-e", "exit RubyVM::YJIT.enabled?"]).status:
        pytest.skip("this ruby was built without YJIT")
    return command(library, "--yjit", "--yjit-call-threshold=10")


@pytest.fixture(scope="session")
def stacks(compiler, tmp_path_factory):
    extension = tmp_path_factory.mktemp("extension") / "native.so"
    shutil.copy(compiler.build_library("scripts/ruby/native.c"), extension)
    return [SCRIPTS / "stacks.rb", extension]


def script_frames(thread):
    return [(frame.function, frame.file, frame.line) for frame in thread.frames
            if frame.language == "ruby"]


def recorded(output, name, native):
    """From 3.4 a label has the method's class, which we leave out.

    For a C method that no Ruby code called, Ruby gives line 0 of the program, and we give no place.
    """
    rows = [line.split("\t")[1:] for line in output.splitlines() if line.startswith("frame\t")]
    frames = [(re.sub(r"[\w:]+[#.]", "", label), path if int(line) else None, int(line) or None)
              for thread, label, path, line in rows if thread == name]
    return [(native, *frames[0][1:]), *frames]


def crash(inquest, argv):
    outcome = run(inquest.wrap(*argv, format="json", limit=1000))
    assert -outcome.status in (SIGABRT, SIGSEGV)  # Ruby's handler decides
    assert outcome.report.cause.summary == \
        "null pointer dereference: `nowhere` is null in `*nowhere`"
    return outcome


def assert_in_place(thread):
    """The extension's own frame lies between the block that it called and its method's frame."""
    order = [(frame.function, frame.language) for frame in thread.frames]
    block = order.index(("block (2 levels) in submit", "ruby"))
    assert block < order.index(("native_yield", None)) < order.index(("native_yield", "ruby"))


@pytest.mark.parametrize("where, task", [("crash", None), ("fiber", "Fiber")])
def test_a_crash(inquest, ruby, library, stacks, where, task):
    outcome = crash(inquest, [*ruby, *stacks, where])
    thread = outcome.report.crashed
    assert script_frames(thread) == recorded(outcome.stdout, "", "native_crash")
    assert thread.task == task
    assert [image.path for image in outcome.report.images if "libruby" in image.path] == [
        str(library)]
    languages = [frame.language for frame in thread.frames if frame.function == "native_crash"]
    assert languages == [None, "ruby"]
    assert_in_place(thread)
    assert not outcome.report.notes_with("scripts-unpaired")


@pytest.mark.parametrize("way", ["traced", "asked"])
def test_every_thread_of_a_dump(inquest, ruby, stacks, without_ptrace, way):
    argv = [*ruby, *stacks, "threads"]
    if way == "asked":
        argv = inquest.wrap(*argv)
    with Living(inquest, argv, asker=without_ptrace if way == "asked" else ()) as process:
        process.wait_for_output()
        process.wait_for_states("S")
        report = process.dump("--limit=1000")
        for thread in (thread for thread in report.threads if thread.script_name):
            picked, = process.dump(f"--thread={thread.script_name}").threads
            assert picked.tid == thread.tid
        assert "no such thread" in process.refusal("--thread=a name of more than sixteen bytes")
        process.child.stdin.close()
        outcome = process.finish()
    assert outcome.status == 0
    named = {thread.script_name: thread for thread in report.threads if thread.script_name}
    assert {name: thread.task for name, thread in named.items()} == {
        "a name of more than fifteen bytes": None, "größe": "Fiber"}
    for name, thread in named.items():
        assert script_frames(thread) == recorded(outcome.stdout, name, "native_rest")
        assert_in_place(thread)
    assert [frame[0] for frame in script_frames(report.threads[0])] == ["read", "<main>"]


def test_an_unknown_version_gets_a_note(inquest, library, stacks, tmp_path):
    version = output_of([RUBY, "-e", "print RUBY_VERSION"]).encode()
    altered = tmp_path / library.name
    altered.write_bytes(library.read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0"))
    report = crash(inquest, [*command(altered), *stacks, "crash"]).report
    assert "Ruby 9." in report.notes_with("scripts-unknown")[0]
    assert not script_frames(report.crashed)


@pytest.mark.parametrize("flags, variables", [([], ["RUBY_MN_THREADS=1"]), (["--zjit"], [])],
                         ids=["m-n-threads", "zjit"])
def test_other_modes_cost_script_frames_at_most(inquest, library, flags, variables):
    if run([RUBY, *flags, "-e", "exit RUBY_VERSION >= '3.3'"]).status:
        pytest.skip("this ruby has no such mode")
    dump_at_instants(inquest, ["env", *variables, *command(library, *flags)])


# For each function of busy.rb: its lines, and what it calls on each.
CALLS = {
    "block in <main>": {35: {"serve"}},
    "serve": {29: set(), 30: {"work"}, 31: set()},
    "work": {22: set(), 23: {"fib"}, 24: {"text"}, 25: {"sorted"}, 26: {"catch"}, 27: set()},
    "fib": {6: set(), 7: {"fib", "leaf"}, 8: set()},
    "leaf": {2: set(), 3: {"*", "%"}, 4: set()},
    "%": {3: set()},
    "text": {10: set(), 11: {"*", "gsub"}, 12: set()},
    "gsub": {11: {"block in text"}},
    "block in text": {11: {"leaf", "to_s"}},
    "*": {3: set(), 11: set()},
    "to_s": {11: set()},
    "sorted": {14: set(), 15: {"sort_by"}, 16: set()},
    "sort_by": {15: {"each"}},
    "each": {15: {"block in sorted"}},
    "block in sorted": {15: {"leaf"}},
    "catch": {26: {"block in work"}},
    "block in work": {26: {"failing"}},
    "failing": {18: set(), 19: {"each_pair"}, 20: set()},
    "each_pair": {19: {"block in failing"}},
    "block in failing": {19: {"throw"}},
    "throw": {19: set()},
}


def dump_at_instants(inquest, ruby):
    """Checks that no frame is false, and returns the share of complete stacks."""
    instants = int(os.environ.get("SCRIPTS_INSTANTS", 25))
    pauses = random.Random(1)
    complete = paired = 0
    with Living(inquest, [*ruby, SCRIPTS / "busy.rb"], timeout=60 + instants) as process:
        process.wait_for_output()
        for _ in range(instants):
            time.sleep(pauses.random() / 200)
            report = process.dump("--symbolicate=off", "--limit=1000")
            frames = [frame for thread in report.threads if thread.script_name == "worker"
                      for frame in script_frames(thread)]
            for (name, file, line), callee in zip(frames, [None, *frames]):
                assert file == str(SCRIPTS / "busy.rb") and name in CALLS, frames
                if callee:
                    assert callee[0] in CALLS[name].get(line, ()), frames
                else:
                    assert line is None or line in CALLS[name], frames
            is_complete = bool(frames) and frames[-1][0] == "block in <main>"
            complete += is_complete
            paired += is_complete and not report.notes_with("scripts-unpaired")
        process.child.stdin.close()
        outcome = process.finish()
    assert (outcome.status, outcome.stdout) == (0, "ready\ndone\n")
    print(f"of {instants} stacks, {complete} are complete and {paired} also in place")
    return complete / instants


def test_random_instants(inquest, ruby):
    assert dump_at_instants(inquest, ruby) >= 0.8
