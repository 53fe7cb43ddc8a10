"""The hook for musl, and stacks that pass through a libc with no unwind tables."""

import shutil
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest

from harness import output_of, run
from harness.living import Living
from harness.report import Report

BUILDS = ["-O0", "-O0 -fomit-frame-pointer", "-O2", "-O2 -fno-omit-frame-pointer",
          "-O2 -fno-asynchronous-unwind-tables -g0"]

# The signal, the cause, and every frame that has a name, down to `inner`.
CRASHES = {
    "abort": (SIGABRT, "abort", ["raise", "abort"]),
    "assert": (SIGABRT, "assertion", ["raise", "abort", "__assert_fail"]),
    "strlen": (SIGSEGV, "null-dereference", ["strlen"]),
    "memcpy": (SIGSEGV, "null-dereference", ["memcpy"]),
    "printf": (SIGSEGV, "null-dereference",
               ["memchr", "strnlen", "vfprintf", "vsnprintf", "snprintf"]),
    "stdout": (SIGSEGV, "null-dereference", ["memchr", "strnlen", "vfprintf", "printf"]),
    "qsort": (SIGSEGV, "null-dereference", ["compare", "qsort_r"]),
    "handler": (SIGSEGV, "null-dereference", ["handler", "raise"]),
}


@pytest.fixture
def hook(inquest):
    path = inquest.prefix / "lib/musl/libinquest.so"
    assert path.exists(), "run `make musl`"
    return path


def build(compiler, flags="-O2"):
    return compiler.build("runtimes/through_libc.c", *flags.split(), cc="musl-gcc")


def names(thread):
    return [name for name in thread.functions if name]


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("root", ["main", "worker"])
def test_crashes_have_no_false_or_missing_frame(inquest, hook, compiler, flags, root):
    for kind, (signal, cause, innermost) in CRASHES.items():
        argv = [build(compiler, flags), kind, *["thread"] * (root == "worker")]
        report = run(inquest.wrap(*argv, format="json")).died_of(signal)
        entry = ["_start"] * (root == "main")
        assert names(report.crashed) == [*innermost, "inner", "outer", root, *entry], kind
        assert report.crashed.frame("inner").trust in ("scan", "frame-pointer")
        assert report.cause.kind == cause
        assert not report.notes_with("no-unwind-info") + report.notes_with("stack-corrupt")


@pytest.mark.parametrize("flags", BUILDS)
def test_overflow_of_a_default_thread_stack(inquest, hook, compiler, flags):
    argv = inquest.wrap(build(compiler, flags), "overflow", "thread", format="json")
    report = run(argv).died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow"
    assert names(report.crashed)[-4:] == ["recurse", "inner", "outer", "worker"]


def test_fingerprints_reach_past_libc(inquest, hook, compiler):
    def fingerprint(kind, flags):
        argv = inquest.wrap(build(compiler, flags), kind, format="json")
        return run(argv).died_of(SIGSEGV).fingerprint

    assert fingerprint("strlen", "-O0") == fingerprint("strlen", "-O2")
    assert fingerprint("strlen", "-O2") != fingerprint("overflow", "-O2")


@pytest.mark.parametrize("flags", BUILDS)
def test_dump_of_sleepers_and_then_cancellation(inquest, hook, compiler, flags):
    with Living(inquest, inquest.wrap(build(compiler, flags), "rest"), timeout=60) as process:
        process.wait_for_output()
        process.wait_for_states("S")
        assert str(hook) in Path(f"/proc/{process.pid}/maps").read_text()
        report = process.dump()
        assert sorted(names(thread) for thread in report.threads) == [
            ["clock_nanosleep", "nanosleep", "inner", "outer", "worker"],
            ["pthread_cond_timedwait", "inner", "outer", "worker"],
            ["pthread_timedjoin_np", "inner", "outer", "main", "_start"],
            ["read", "inner", "outer", "worker"],
        ]
        assert not report.notes_with("no-unwind-info") + report.notes_with("stack-corrupt")
        process.child.stdin.close()
        assert process.finish().status == 0


def test_a_glibc_program_that_inherits_it_is_reported(hook, crasher):
    environment = {"LD_PRELOAD": str(hook), "INQUEST": "format=json"}
    report = run([crasher, "on_thread", "null_write"], env=environment).died_of(SIGSEGV)
    assert report.cause.kind == "null-dereference"


def test_run_does_without_it(inquest, hook, compiler, tmp_path):
    copy = inquest.copy_to(tmp_path)
    shutil.rmtree(tmp_path / "lib/musl")
    report = run(copy.wrap(build(compiler), "strlen", format="json")).died_of(SIGSEGV)
    assert names(report.crashed) == ["strlen", "inner", "outer", "main", "_start"]


def test_run_keeps_the_usual_hook_for_glibc(inquest, hook):
    assert output_of(inquest.wrap("printenv", "LD_PRELOAD")).strip() == str(inquest.hook)


def test_the_api_and_a_crash_on_small_stacks(inquest, hook, compiler):
    program = compiler.build("runtimes/musl_api.c", "-fno-omit-frame-pointer",
                             f"-I{inquest.prefix}/include", f"-L{hook.parent}", "-linquest",
                             f"-Wl,-rpath,{hook.parent}", cc="musl-gcc")
    outcome = run([program], env={"INQUEST": "format=json"})
    assert outcome.status == 0 and "use_api" in outcome.stdout
    assert Report.only_one_in(outcome.stderr).threads_in("use_api")
    report = run([program, "crash"], env={"INQUEST": "format=json"}).died_of(SIGABRT)
    assert names(report.crashed) == ["raise", "abort", "use_api"]
