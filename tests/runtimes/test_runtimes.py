"""Language runtimes and sanitizers, which handle faults themselves, healthy and crashing."""

import re
import subprocess
from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, Report, marker, output_of, run
from harness.process import ENVIRONMENT

RUNTIMES = PROGRAMS / "runtimes"
JDK = "/usr/lib/jvm/default-java"


@pytest.fixture
def compare(inquest, tmp_path):
    """Runs under the hook, having checked that the status is that of a run without it."""
    def run_both(*argv, **env):
        bare = run(argv, env=env, cwd=tmp_path)
        hooked = run(inquest.preload(*argv), env=env, cwd=tmp_path)
        assert hooked.status == bare.status, hooked.stderr
        return hooked
    return run_both


@pytest.fixture
def native(compiler):
    return compiler.build_library("runtimes/native.c")


def assert_healthy(outcome, stdout):
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, stdout, "")


def test_python_faulthandler(compare, native):
    script = f"import ctypes\ndef caller(): ctypes.CDLL('{native}').native_bug()\ncaller()"
    outcome = compare("/usr/bin/python3", "-c", script, PYTHONFAULTHANDLER="1")
    assert 'File "<string>", line 2 in caller' in outcome.stderr
    report = outcome.died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("native_bug")
    assert report.signal.address == "0x0"


@pytest.mark.parametrize("where", ["overflow", "thread"])
def test_rust_overflow(compare, compiler, where):
    outcome = compare(compiler.build("runtimes/faults.rs"), where)
    assert "has overflowed its stack" in outcome.stderr
    assert "faults::recurse" in outcome.died_of(SIGABRT).crashed.functions


def test_a_rust_panic_only_exits(compare, compiler):
    outcome = compare(compiler.build("runtimes/faults.rs"), "panic")
    assert outcome.status == 101 and not Report.all_in(outcome.stderr)


@pytest.mark.parametrize("cc", ["gcc", "clang"], ids=["shared", "static"])
def test_address_sanitizer(inquest, compiler, cc):
    argv = inquest.preload(compiler.build("runtimes/small.c", "-fsanitize=address", cc=cc))
    assert_healthy(run(argv), "healthy\n")

    def crash(options):  # run() takes a sanitizer's output for a failure
        return subprocess.run([*argv, "crash"], env={**ENVIRONMENT, "ASAN_OPTIONS": options},
                              capture_output=True, text=True, timeout=30)

    exited, aborted = crash(""), crash("abort_on_error=1")
    assert (exited.returncode, aborted.returncode) == (1, -SIGABRT)
    assert all("AddressSanitizer: SEGV" in each.stderr for each in (exited, aborted))
    assert not Report.all_in(exited.stderr)
    report = Report.only_one_in(aborted.stderr)
    assert report.crashed.frame("work").place == marker("small_bug")
    assert report.crashed.frame("work").fault and report.cause.kind == "null-dereference"


def test_address_sanitizer_says_who_created_a_thread(inquest, compiler):
    program = compiler.build("runtimes/small.c", "-fsanitize=address")
    outcome = subprocess.run(inquest.preload(program, "crash"), env=ENVIRONMENT,
                             capture_output=True, text=True, timeout=30)
    assert " in main " in outcome.stderr.partition("created by T0 here")[2]


def test_thread_sanitizer_gets_no_stack_to_catch_an_overflow_on(inquest, compiler):
    program = compiler.build("crasher/*.c", "-fsanitize=thread")
    for argv in [program], inquest.preload(program):
        assert run([*argv, "on_thread", "overflow_stack"]).status == -SIGSEGV


def test_musl(compare, compiler):
    program = compiler.build("runtimes/small.c", cc="musl-gcc")
    assert_healthy(compare(program), "healthy\n")
    report = compare(program, "crash").died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("small_bug")


@pytest.mark.full
def test_node(compare, native):
    argv = ["node", RUNTIMES / "faults.js"]
    assert_healthy(compare(*argv), "memory access out of bounds\n" * 3)
    report = compare(*argv, native).died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("native_bug")


@pytest.mark.full
@pytest.mark.parametrize("preload", ["", f"{JDK}/lib/libjsig.so"], ids=["plain", "libjsig"])
def test_jvm(compare, native, tmp_path, preload):
    output_of([f"{JDK}/bin/javac", "-d", tmp_path, RUNTIMES / "Faults.java"])
    argv = ["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"', preload,
            f"{JDK}/bin/java", "-XX:-UsePerfData", "Faults"]
    assert_healthy(compare(*argv), "caught 11\n")
    outcome = compare(*argv, native)
    assert "native_bug" in (tmp_path / f"hs_err_pid{outcome.pid}.log").read_text()
    assert outcome.died_of(SIGABRT).crashed.frame("native_bug").place == marker("native_bug")


@pytest.mark.full
@pytest.mark.parametrize("through", [[], ["env", "-u", "LD_PRELOAD"]], ids=["hook", "no-hook"])
def test_a_supervised_jvm(inquest, native, tmp_path, through):
    output_of([f"{JDK}/bin/javac", "-d", tmp_path, RUNTIMES / "Faults.java"])
    argv = inquest.wrap(*through, f"{JDK}/bin/java", "-XX:-UsePerfData", "Faults", supervise="yes",
                        format="json")
    assert_healthy(run(argv, cwd=tmp_path), "caught 11\n")
    report = run([*argv, native], cwd=tmp_path).died_of(SIGABRT)
    assert report.cause.kind == "null-dereference"
    assert report.crashed.frame("native_bug").place == marker("native_bug")


@pytest.mark.full
def test_a_jvm_that_is_told_to_crash_when_its_heap_is_full(inquest, tmp_path):
    (tmp_path / "Hoard.java").write_text(
        "class Hoard { public static void main(String[] a) { Object o = new long[1 << 28]; } }")
    output_of([f"{JDK}/bin/javac", tmp_path / "Hoard.java"])
    outcome = run(inquest.wrap(f"{JDK}/bin/java", "-XX:-UsePerfData", "-Xmx32m",
                               "-XX:+CrashOnOutOfMemoryError", "Hoard", format="json"),
                  cwd=tmp_path)
    assert outcome.died_of(SIGABRT).cause.kind == "out-of-memory"


@pytest.mark.full
def test_go(compare, tmp_path):
    program = tmp_path / "faults"
    output_of(["go", "build", "-o", program, RUNTIMES / "faults.go"], timeout=120,
              env={"HOME": str(tmp_path), "GOPROXY": "off"})
    assert_healthy(compare(program), "recovered 20\n")

    exited = compare(program, "crash")
    assert exited.status == 2 and not Report.all_in(exited.stderr)
    aborted = compare(program, "crash", GOTRACEBACK="crash")
    assert aborted.status == -SIGABRT
    for outcome in exited, aborted:
        assert re.search(r"^main\._Cfunc_c_bug\(", outcome.stderr, re.MULTILINE)
    assert "c_bug" in aborted.died_of(SIGABRT).crashed.functions


@pytest.mark.full
def test_a_collector_beside_a_go_library(compare, compiler, tmp_path):
    library = tmp_path / "library.so"
    output_of(["go", "build", "-buildmode=c-shared", "-o", library, RUNTIMES / "library.go"],
              timeout=120, env={"HOME": str(tmp_path), "GOPROXY": "off"})
    assert_healthy(compare(compiler.build("runtimes/collector.c", "-lgc"), library), "20\n")
