"""Crashes that would kill with no handler run. Each also runs without the hook, to compare."""

import re
import shutil
from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, Report, elf, marker, output_of, run

EITHER_LIBC = pytest.mark.parametrize("cc", ["gcc", "musl-gcc"])


@pytest.fixture
def compare(inquest):
    def run_both(*argv, **arguments):
        bare = run(argv, **arguments)
        hooked = run(inquest.wrap(*argv, format="json"), **arguments)
        assert (hooked.status, hooked.stdout) == (bare.status, bare.stdout)
        return hooked
    return run_both


@EITHER_LIBC
@pytest.mark.parametrize("scenario, cause, function", [
    ("abort", "abort", "run_function"),
    ("assert", "assertion", "fail_assertion"),
    ("abort_past_handler", "abort", "main"),
    ("abort_in_own_handler", "abort", "say_and_abort"),
    ("handler_aborts", "null-dereference", "fault"),
])
def test_abort_with_its_signal_blocked(compare, compiler, cc, scenario, cause, function):
    report = compare(compiler.build("hook/masked.c", cc=cc), scenario).died_of(SIGABRT)
    assert report.cause.kind == cause and function in report.crashed.functions


@EITHER_LIBC
@pytest.mark.parametrize("scenario", [
    "fault_in_handler", "fault_in_real_time_handler", "fault_in_own_handler", "fault_blocked_alone",
    "fault_on_hold", "fault_after_bare_jump", "fault_on_timer"])
def test_a_fault_with_its_signal_blocked(compare, compiler, cc, scenario):
    report = compare(compiler.build("hook/masked.c", cc=cc), scenario).died_of(SIGSEGV)
    assert report.cause.kind == "null-dereference"
    assert report.crashed.frames[0].place == marker("masked_fault")


@pytest.mark.parametrize("scenario, number", [
    ("fault_under_attribute", SIGSEGV), ("unblocked_by_attribute", SIGABRT)])
def test_a_thread_with_a_mask_attribute(compare, compiler, scenario, number):
    report = compare(compiler.build("hook/masked.c"), scenario).died_of(number)
    assert report.crashed.frame("fault").place == marker("masked_fault")


@EITHER_LIBC
def test_overflow_in_a_timers_callback(compare, compiler, cc):
    report = compare(compiler.build("hook/masked.c", cc=cc), "overflow_on_timer").died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow" and "recurse" in report.crashed.functions


@EITHER_LIBC
@pytest.mark.parametrize("scenario", [
    "escapes", "escapes_beside_a_blocked_signal", "escapes_beside_the_sentinel", "collects_abort",
    "many_timer_calls"])
def test_a_program_that_masks_and_lives(compare, compiler, cc, scenario):
    outcome = compare(compiler.build("hook/masked.c", cc=cc), scenario)
    assert (outcome.status, outcome.stderr) == (0, "") and outcome.stdout.endswith("survived\n")


@pytest.mark.parametrize("place", [[], ["on_thread"]], ids=["main", "thread"])
def test_overflow_under_a_handler_without_an_alternate_stack(compare, crasher, place):
    outcome = compare(crasher, "with_logging_handler=exit", *place, "overflow_stack")
    report = outcome.died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow" and "descend" in report.crashed.functions


@pytest.mark.parametrize("place", [[], ["on_thread"]], ids=["main", "thread"])
def test_overflow_under_a_handler_that_aborts(crash, place):
    report = crash("with_nested_logging_handler=abort", *place, "with_small_signal_stack=65536",
                   "overflow_stack").died_of(SIGABRT)
    assert report.cause.kind == "stack-overflow" and "used up its stack" in report.cause.summary


def test_overflow_under_the_handler_of_fortran(compare, tmp_path):
    output_of(["gfortran", "-g", "-O1", "-fstack-arrays", PROGRAMS / "runtimes/big_array.f90"],
              cwd=tmp_path)
    report = compare("prlimit", f"--stack={8 << 20}", tmp_path / "a.out").died_of(SIGSEGV)
    assert report.cause.kind == "stack-overflow" and "76 MiB more" in report.cause.summary


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt"])
@pytest.mark.parametrize("way", ["deepbind", "dlmopen"])
class TestPluginThatBindsToLibc:
    @pytest.fixture
    def plugin(self, compare, compiler, way, binding):
        library = compiler.build_library("binding/plugin.c", binding)
        return lambda scenario: compare(compiler.build("binding/host.c"), way, library, scenario)

    @pytest.mark.parametrize("scenario", ["restore", "block"])
    def test_fault(self, plugin, scenario):
        assert plugin(scenario).died_of(SIGSEGV).crashed.frames[0].place == marker("plugin_fault")

    def test_overflow(self, plugin):
        report = plugin("overflow").died_of(SIGSEGV)
        assert report.cause.kind == "stack-overflow" and "recurse" in report.crashed.functions

    def test_healthy(self, plugin):
        outcome = plugin("none")
        assert outcome.status == 0 and outcome.stdout.startswith("500 threads, and it grew: 0\n")


@pytest.mark.parametrize("way", ["dlopen", "deepbind", "dlmopen"])
@pytest.mark.parametrize("name", ["plugin", "$ORIGIN/plugins/plugin"])
def test_a_plugin_is_still_sought_from_its_caller(inquest, compiler, tmp_path, way, name):
    host = shutil.copy(compiler.build("binding/host.c", "-Wl,-rpath,$ORIGIN/plugins"), tmp_path)
    (tmp_path / "plugins").mkdir()
    shutil.copy(compiler.build_library("binding/plugin.c"), tmp_path / "plugins")
    assert output_of(inquest.preload(host, way, name, "none")).startswith("500 threads")


@pytest.mark.parametrize("step", [
    *(f"with_stderr_reopened={mode}:" for mode in ["a", "ae", "a+e", "w", "w+"]),
    "with_stderr_duplicated_from=", "with_private_stderr_from="])
def test_stderr_reopened_on_a_log(crash, tmp_path, step):
    log = tmp_path / "log"
    assert crash(f"{step}{log}", "null_write").status == -SIGSEGV
    assert Report.only_one_in(log.read_text()).crashed.functions[0] == "null_write"


@pytest.mark.parametrize("flags", [[], ["-no-pie"]], ids=["pie", "fixed"])
def test_the_hooks_own_line_can_be_looked_up(inquest, compiler, flags):
    crasher = compiler.build("crasher/*.c", *flags)
    text = run(inquest.wrap(crasher, "null_write", backtracer="/absent")).stderr
    offset, build_id = re.search(r" in crasher\+(0x\w+), build ID (\w+) \*\*\*\n", text).groups()
    assert build_id == elf.build_id(crasher)
    assert output_of(["addr2line", "-fe", crasher, offset]).startswith("null_write\n")


def test_the_hooks_own_json_gets_its_names_later(inquest, compiler, crasher, tmp_path):
    library = compiler.build_library("plugin.c", "-DCRASH_AT_LOAD")
    argv = inquest.wrap(crasher, f"in_library={library}", format="json", backtracer="/absent")
    outcome = run(argv)
    report = outcome.died_of(SIGSEGV, incomplete=True)
    assert report.image_of(report.crashed.frames[0]).build_id == elf.build_id(library)
    (tmp_path / "log").write_text(outcome.stderr)
    shown = output_of([inquest.command, "show", "--format=json", tmp_path / "log"])
    assert Report.only_one_in(shown).crashed.frames[0].place == marker("plugin_load")


def test_the_hooks_own_line_names_a_scripts_interpreter(inquest, crasher, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!{crasher} null_write\n")
    script.chmod(0o755)
    assert " in crasher+0x" in run(inquest.wrap(script, backtracer="/absent")).stderr
