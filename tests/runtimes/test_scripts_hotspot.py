"""Java frames, against the JVM's own getStackTrace(). SCRIPTS_JAVA names another `java`."""

import contextlib
import os
import random
import re
import shutil
import time
from pathlib import Path
from signal import SIGABRT

import pytest

from harness import PROGRAMS, machine, output_of, run
from harness.living import Living

pytestmark = pytest.mark.full
x86_only = pytest.mark.skipif(machine.CPU != "x86_64", reason="Java frames are read on x86-64")

JDK = "/usr/lib/jvm/default-java"
SOURCES = PROGRAMS / "scripts/hotspot"
NAME = "a long name, with λ and 𝒳"
# Compiling in the foreground makes the tier certain.
COMPILE = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Stacks*::*"]
WARM = ["-Xbatch", "-XX:CompileThreshold=500", "-XX:-TieredCompilation"]
TIERS = {
    "interpreted": (["-Xint"], 0),
    "c1": (["-Xbatch", "-XX:TieredStopAtLevel=1"], 3000),
    "c2": ([*WARM, "-XX:PerMethodTrapLimit=0", "-XX:PerBytecodeTrapLimit=0"], 3000),
    "deoptimised": (WARM, 3000),
    "unlinked": (COMPILE, 0),
}


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """The start of a command line, for a JVM whose libjvm.so is stripped."""
    classes = tmp_path_factory.mktemp("java")
    output_of([f"{JDK}/bin/javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-encoding",
               "UTF-8", "-d", classes, *SOURCES.glob("*.java")], timeout=120)
    program = Path(shutil.which(os.environ.get("SCRIPTS_JAVA", f"{JDK}/bin/java"))).resolve()
    flags = []
    if "SCRIPTS_JAVA" in os.environ:
        # The JVM finds its home from where its library is.
        home, copy = program.parents[1], classes / "home"
        (copy / "lib/server").mkdir(parents=True)
        output_of(["strip", "-o", copy / "lib/server/libjvm.so", home / "lib/server/libjvm.so"])
        for path in *home.glob("*"), *home.glob("lib/*"), *home.glob("lib/server/*"):
            if not (link := copy / path.relative_to(home)).exists():
                link.symlink_to(path)
        flags = [f"-XXaltjvm={copy}/lib/server"]
    return [program, *flags, "-XX:-UsePerfData", "-Xmx64m", "-Dfile.encoding=UTF-8",
            "-Dstdout.encoding=UTF-8", "-cp", classes]


@pytest.fixture
def stacks(java, compiler):
    library = compiler.build_library("scripts/hotspot/native.c")
    return lambda action, flags=(), rounds=0: [*java, *flags, "Stacks", library, action, rounds]


@contextlib.contextmanager
def ready(inquest, argv, **arguments):
    """The process, and what it has printed."""
    with Living(inquest, argv, **arguments) as process:
        process.wait_for_output()
        yield process, process.output_so_far()


def java_frames(thread):
    return [frame for frame in thread.frames if frame.language == "java"]


def named(report, name):
    thread, = (thread for thread in report.threads if thread.script_name == name)
    return thread


def assert_as_recorded(thread, output):
    recorded = [(name, file, max(int(line), 0))
                for name, file, line in re.findall(r"^at (\S+) (\S+) (\S+)$", output, re.M)]
    found = [(frame.function, frame.file, frame.line or 0) for frame in java_frames(thread)]
    assert found == [("Stacks.stop", "Stacks.java", 0), *recorded[1:]]


def assert_interleaved(thread):
    assert thread.passes_through("Java_Stacks_stop", "Stacks.stop", "Stacks.inner",
                                 "Java_Stacks_callBack", "Stacks.callBack", "Stacks.main",
                                 "start_thread")


@x86_only
@pytest.mark.parametrize("tier", TIERS)
def test_a_crash(inquest, stacks, tmp_path, tier):
    outcome = run(inquest.preload(*stacks("crash", *TIERS[tier])), cwd=tmp_path)
    report = outcome.died_of(SIGABRT)
    assert report.cause.summary == "null pointer dereference: `nowhere` is null in `*nowhere`"
    assert_as_recorded(report.crashed, outcome.stdout)
    assert_interleaved(report.crashed)
    assert report.crashed.script_name == NAME
    assert not any(frame.follows_gap for frame in report.crashed.frames)
    if tier in ("interpreted", "c1", "c2"):
        assert any(frame.inlined for frame in java_frames(report.crashed)) == \
            (tier != "interpreted")


@x86_only
@pytest.mark.parametrize("asked", [False, True], ids=["traced", "asked"])
def test_a_dump(inquest, stacks, without_ptrace, asked):
    argv = inquest.wrap(*stacks("sleep", *TIERS["c1"]))
    with ready(inquest, argv, asker=without_ptrace if asked else ()) as (process, output):
        report = process.dump()
    assert_as_recorded(named(report, NAME), output)
    assert_interleaved(named(report, NAME))
    assert java_frames(named(report, "Finalizer"))[-1].function == \
        "java.lang.ref.Finalizer$FinalizerThread.run"


@x86_only
@pytest.mark.parametrize("asked", [False, True], ids=["traced", "asked"])
def test_a_whole_name_picks_one_thread_of_a_pool(inquest, java, without_ptrace, asked):
    names = [f"{pool}-{number}" for number in (1, 12)
             for pool in ("http-nio-8080-exec", "ForkJoinPool.commonPool-worker", "y" * 300)]
    argv = inquest.wrap(*java, "Pool", *names)
    with ready(inquest, argv, asker=without_ptrace if asked else ()) as (process, _):
        def picked(name):
            return process.dump("--symbolicate=off", f"--thread={name}").threads
        for name in names:
            assert [thread.script_name for thread in picked(name)] == [name]
        kernels = picked(names[0])[0].name
        assert {thread.script_name for thread in picked(kernels)} >= {names[0]}
        assert "no such thread" in process.refusal("--thread=http-nio-8080-exec-2")


@x86_only
def test_a_deep_stack_with_wide_pointers(inquest, stacks):
    flags = ["-XX:MaxJavaStackTraceDepth=0", "-XX:-UseCompressedOops"]
    with ready(inquest, stacks("deep", flags)) as (process, output):
        thread = named(process.dump("--limit=5000"), NAME)
    assert_as_recorded(thread, output)
    assert_interleaved(thread)


@x86_only
def test_a_deadlock_of_monitors(inquest, stacks):
    with ready(inquest, stacks("deadlock")) as (process, _):
        report = process.dump()
        text = output_of(process.dump_command())
    assert text.count("waiting for a monitor held by thread") == 2
    left, right = named(report, "left"), named(report, "right")
    assert {thread.tid: thread.waits_for for thread in report.threads if thread.waits_for} == \
        {left.tid: right.tid, right.tid: left.tid}
    assert report.cause.kind == "deadlock" and "waits for a monitor" in report.cause.summary


@x86_only
def test_generated_code_is_no_origin(inquest, stacks):
    with ready(inquest, inquest.preload(*stacks("deadlock"))) as (process, _):
        assert "os::create_thread" in named(process.dump(), "left").started_by.function


@pytest.mark.skipif(machine.CPU == "x86_64", reason="Java frames are read on x86-64")
def test_another_cpu_gets_a_note(inquest, stacks, tmp_path):
    report = run(inquest.preload(*stacks("crash")), cwd=tmp_path).died_of(SIGABRT)
    assert any("the frames of Java" in note.text for note in report.notes)
    assert "Java_Stacks_stop" in report.crashed.functions and not java_frames(report.crashed)


def busy_source():
    """{line: the method that it is in}, and {line: the method that it calls}"""
    owners, calls, method = {}, {}, None
    for number, line in enumerate((SOURCES / "Busy.java").read_text().splitlines(), 1):
        if start := re.match(r"    \w[\w ]* (\w+)\(.*\{$", line):
            method = f"Busy.{start[1]}"
        owners[number] = method
        if call := re.search(r"// (\w+)$", line):
            calls[number] = f"Busy.{call[1]}"
    return owners, calls


@x86_only
@pytest.mark.parametrize("flags", [[], ["-Xint"], ["-XX:TieredStopAtLevel=1"]],
                         ids=["stock", "interpreted", "c1"])
def test_random_instants(inquest, java, flags):
    instants = int(os.environ.get("SCRIPTS_INSTANTS", 25))
    if "-Xint" in flags:  # a fifth of its instants are between frames, so 25 would be too few
        instants = max(instants, 60)
    owners, calls = busy_source()
    chance, complete, with_line = random.Random(1), 0, 0
    with ready(inquest, [*java, *flags, "Busy"], timeout=60 + instants) as (process, _):
        for _ in range(instants):
            time.sleep(chance.uniform(0, 0.01))
            report = process.dump("--symbolicate=off")
            worker, = (thread for thread in report.threads if thread.name == "worker")
            frames = java_frames(worker)
            for callee, frame in zip([None, *frames], frames):
                if frame.file == "Busy.java" and frame.line:
                    assert owners[frame.line] == frame.function, frames
                if callee and callee.file == "Busy.java":
                    assert (frame.file, calls.get(frame.line)) == ("Busy.java", callee.function)
                elif callee and frame.file == "Busy.java":
                    assert frame.function in ("Busy.remember", "Busy.fail", "Busy.copy") or \
                        "ClassLoader" in callee.function, frames
            if frames and frames[-1].function == "Busy.run":
                complete += 1
                with_line += bool(frames[0].line)
            else:
                assert any(f"thread {worker.tid} may lack" in note.text for note in report.notes)
        process.child.stdin.close()
        outcome = process.finish()
    assert (outcome.status, outcome.stdout) == (0, "ready\nunharmed\n")
    print(f"{complete} of {instants} stacks are complete, {with_line} with the innermost line")
    assert complete >= instants / 2
