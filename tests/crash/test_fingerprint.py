"""A fingerprint is the same for the same bug, and different for different ones."""

import json
import re
import shutil
from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, ROOT, machine, Report, output_of, run


@pytest.fixture
def program(compiler):
    return compiler.build("causes.cc", "-std=c++17")


@pytest.fixture
def fingerprint(inquest, program):
    def of(*arguments, program=program, **options):
        outcome = run(inquest.wrap(program, *arguments, format="json", **options))
        assert outcome.status == -outcome.report.signal.number
        return outcome.report.fingerprint
    return of


def test_different_bugs_differ(fingerprint):
    bugs = [["null_read"], ["null_write"], ["at_depth", "3"], ["assert", "1"], ["assert", "2"],
            ["out_of_range"], ["bad_alloc"], ["overflow"], ["double_free"], ["abort"]]
    assert len({fingerprint(*bug) for bug in bugs}) == len(bugs)


def test_depth_and_thread_do_not_count(fingerprint):
    assert len({fingerprint("at_depth", depth) for depth in ("0", "1", "7", "30", "500")}) == 1
    # The stack runs out at another spot each time, since its start is randomised.
    assert len({fingerprint(kind) for kind in ["overflow", "overflow_in_thread"] * 3}) == 1


def test_libc_symbols_do_not_count(fingerprint):
    assert fingerprint("double_free") == fingerprint("double_free", debug_dir="")


def test_a_rebuild_that_moves_lines_does_not_count(fingerprint, tmp_path):
    source = "\n" * 9 + "int padding(int x) { return x * 3; }\n"
    (tmp_path / "moved.cc").write_text(source + (ROOT / "tests/programs/causes.cc").read_text())
    output_of(["g++", "-O2", "-g", "-std=c++17", "-fno-optimize-sibling-calls", "-pthread",
               f"-I{PROGRAMS / machine.CPU}", "-o", "moved", "moved.cc"], cwd=tmp_path)
    for bug in ["assert", "1"], ["null_write"]:
        assert fingerprint(*bug, program=tmp_path / "moved") == fingerprint(*bug)


@pytest.mark.parametrize("kind", ["null_write", "overflow"])
def test_it_rests_on_offsets_until_show(inquest, program, fingerprint, tmp_path, kind):
    output_of(["strip", "-o", tmp_path / "stripped", program])
    outcome = run(inquest.wrap(tmp_path / "stripped", kind, format="json"))
    report = outcome.died_of(SIGSEGV)
    assert report.fingerprint_basis == "offsets-2"
    assert report.fingerprint == fingerprint(kind, program=tmp_path / "stripped")

    (tmp_path / "builds").mkdir()
    shutil.copy(program, tmp_path / "builds")
    (tmp_path / "report").write_text(outcome.stderr)
    shown = Report.only_one_in(output_of(
        [inquest.command, "show", "--format=json", "--debug-dir=builds", "report"], cwd=tmp_path))
    assert (shown.fingerprint_basis, shown.fingerprint) == ("names-2", fingerprint(kind))


def test_the_hash_itself_is_stable(crash):
    """People store fingerprints, so a change here needs a new basis."""
    assert crash("null_write").died_of(SIGSEGV).fingerprint == "8e4e58d850d17031"


def test_the_programs_own_handler_does_not_count(inquest, crash, tmp_path):
    """Its functions would take the places of those that tell one bug from another."""
    outcome = crash("with_logging_handler=abort", "null_write")
    report = outcome.died_of(SIGABRT)
    assert report.crashed.passes_through("log_and_give_up", "null_write")

    def after_renaming(function):
        text = outcome.stderr.replace(f'"{function}"', '"renamed"')
        (tmp_path / "report").write_text(text.replace('"names-2"', '"offsets-1"'))
        shown = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        return json.loads(shown)["fingerprint"]
    assert after_renaming("log_and_give_up") == report.fingerprint != after_renaming("null_write")


def test_what_counts_as_the_runtime_is_stable(inquest, tmp_path):
    """A change here needs a new basis too."""
    def under(image, function):
        frames = [{"address": hex(index + 1), "trust": "cfi", "image": index, "function": name,
                   "file": "a.c"} for index, name in enumerate([function, "pay", "main", "_start"])]
        (tmp_path / "report").write_text(json.dumps({
            "inquest": "1", "schema": 1, "signal": {"name": "SIGABRT"}, "cause": {"kind": "abort"},
            "fingerprint_basis": "offsets-1", "threads": [{"frames": frames}],
            "images": [{"path": path} for path in [image, "shop", "shop", "shop"]]}))
        shown = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        return json.loads(shown)["fingerprint"]

    images = """libc.so.6 libc-2.31.so libpthread.so.0 ld-musl-x86_64.so.1 libstdc++.so.6
        libc++abi.so.1 libgcc_s.so.1 libinquest.so [vdso] libstd-1f.so""".split()
    functions = """std::f __gnu_cxx::f __cxxabiv1::f __cxa_throw _Unwind_Resume core::f alloc::f
        __clang_call_terminate <std::T>::f <core::T>::f <alloc::T>::f panic_abort::f rust_panic
        rust_begin_unwind __rustc::f""".split() + ["<usize as core::T>::f"]
    skipped = {under(image, "f") for image in images} | {under("shop", name) for name in functions}
    assert len(skipped) == 1
    assert not skipped & {under("libm.so.6", "f"), under("libcurl.so.4", "f"),
                          under("shop", "boost::f"), under("shop", "__f")}


@pytest.mark.parametrize("arguments, function", [([], "deposit"), (["copy"], "copy")])
def test_wrappers_in_system_headers_are_not_the_programs(inquest, compiler, fingerprint, arguments,
                                                         function):
    plain, fortified = (compiler.build("wrappers.cc", *flags)
                        for flags in (["-O0"], ["-D_FORTIFY_SOURCE=2"]))
    assert fingerprint(*arguments, program=plain) == fingerprint(*arguments, program=fortified)
    outcome = run(inquest.wrap(fortified, *arguments, preset="friendly"))
    assert outcome.status == -SIGSEGV
    assert re.search(rf"^> #\d+ +{function}\(", outcome.stderr, re.MULTILINE)


@pytest.mark.parametrize("as_first_released", [False, True])
def test_show_names_the_cycle_of_an_overflow(inquest, program, tmp_path, as_first_released):
    output_of(["strip", "-o", tmp_path / "stripped", program])
    outcome = run(inquest.wrap(tmp_path / "stripped", "overflow", format="json"))
    assert "turns of stripped+0x" in outcome.died_of(SIGSEGV).cause.summary
    stored = json.loads(outcome.stderr)
    if as_first_released:
        stored["cause"] = {key: stored["cause"][key] for key in ("kind", "summary")}
    (tmp_path / "log").write_text(json.dumps(stored))
    shown = output_of([inquest.command, "show", f"--debug-dir={program.parent}", tmp_path / "log"])
    assert stored["cause"]["summary"].partition(" turns of ")[0] in shown
    assert re.search(r"^Cause: .* turns of p[io]ng -> p[io]ng$", shown, re.MULTILINE)
