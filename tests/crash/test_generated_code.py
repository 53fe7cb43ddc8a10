"""A stack goes through generated code by what that publishes, or else is picked up beyond it."""

import os
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import machine, run

pytestmark = [pytest.mark.sanitized,
              pytest.mark.skipif(machine.CPU != "x86_64", reason="the generated code is x86-64's")]

LLVM_LIBUNWIND = Path("/usr/lib/x86_64-linux-gnu/libunwind.so.1")


@pytest.fixture
def generate(inquest, compiler):
    def crash(how, *flags, env=None, incomplete=False):
        program = compiler.build("unwinding/generated.c", *flags)
        outcome = run(inquest.preload(program, how), env=env)
        if outcome.stdout:
            os.unlink(outcome.stdout.strip())
        return outcome.died_of(SIGSEGV, incomplete=incomplete)
    return crash


def assert_whole(report, name=None):
    thread = report.crashed
    assert thread.functions[:4] == ["crash", name, "run_query", "main"]
    assert {(frame.trust, frame.follows_gap) for frame in thread.frames[1:]} == {("cfi", None)}
    assert not report.notes_with("no-unwind-info")


def assert_picked_up(report):
    thread = report.crashed
    assert thread.functions[:4] == ["crash", None, "run_query", "main"]
    assert [frame.function for frame in thread.frames if frame.follows_gap] == ["run_query"]
    assert (thread.frames[2].trust, thread.functions[-1]) == ("scan", "_start")


@pytest.mark.parametrize("flags", [[], ["-static-libgcc"]], ids=["shared", "static"])
@pytest.mark.parametrize("how", ["registered", "registered_and_used"])
def test_frames_registered_with_libgcc(generate, how, flags):
    assert_whole(generate(how, *flags))


@pytest.mark.skipif(not LLVM_LIBUNWIND.exists(), reason="LLVM's libunwind is not installed")
def test_frames_registered_with_llvm(generate):
    assert_whole(generate("registered", "-DLLVM_LIBUNWIND", LLVM_LIBUNWIND))


def test_frames_that_were_withdrawn_are_not_used(generate):
    assert_picked_up(generate("registered_and_withdrawn"))


@pytest.mark.parametrize("how", ["gdb_eh_frame", "gdb_debug_frame"])
def test_objects_for_debuggers(generate, how):
    assert_whole(generate(how), "query::scan()")


@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"]], ids=["plain", "chained"])
def test_stale_return_addresses_are_not_the_way_on(generate, flags):
    assert_picked_up(generate("silent", *flags))


def test_searches_that_fail_leave_time_for_every_thread(generate):
    report = generate("pool")
    assert_picked_up(report)
    assert sum("wait_for_ever" in thread.functions for thread in report.threads) == 200


@pytest.mark.parametrize("how", ["perf", "perf_long", "perf_huge"])
def test_the_last_whole_line_of_a_perf_map_names_code(generate, how):
    assert generate(how).crashed.functions[:3] == ["crash", "JS:*scan rows.js:3", "run_query"]


def test_only_the_end_of_a_huge_perf_map_is_read(generate):
    report = generate("perf_buried", incomplete=True)
    assert_picked_up(report)
    assert "last 128 MiB of the perf map" in report.notes_with("limit")[0]


def test_the_perf_map_of_an_earlier_process_is_not_read(generate):
    assert_picked_up(generate("perf_old"))


def test_a_link_is_no_perf_map(generate, tmp_path):
    assert_picked_up(generate("perf", env={"LINK_TO": str(tmp_path / "map")}))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_perf_map_of_another_user_is_not_read(generate):
    assert_picked_up(generate("perf_of_another"))


def test_code_from_llvm(inquest, tmp_path):
    source = tmp_path / "query.c"
    source.write_text("void scan(int *row) { *row = 1; } int main(void) { scan(0); }")
    assert run(["clang", "-g", "-fomit-frame-pointer", "-S", "-emit-llvm", source, "-o",
                tmp_path / "query.ll"]).status == 0
    report = run(inquest.preload("lli", "--jit-kind=mcjit", tmp_path / "query.ll")).died_of(SIGSEGV)
    frames = report.crashed.frames[report.crashed.functions.index("scan"):]
    assert (frames[1].function, frames[-1].image) == ("main", frames[-4].image)
    assert {frame.trust for frame in frames[1:]} == {"cfi"}
