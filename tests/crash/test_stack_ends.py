"""A stack's normal end gets no note and no false frame, and a damaged one still gets its note."""

from signal import SIGSEGV

import pytest

from harness import Report, machine, run

pytestmark = [pytest.mark.sanitized,
              pytest.mark.skipif(machine.CPU != "x86_64", reason="the stacks are x86-64's")]


def early_ends(report):
    return report.notes_with("stack-corrupt") + report.notes_with("no-unwind-info")


@pytest.fixture
def roots(compiler):
    return compiler.build("unwinding/roots.c")


@pytest.mark.parametrize("kind, root", [
    ("makecontext", []), ("makecontext_in_frame", []), ("zero", []), ("function", []),
    ("function_after_call", []), ("garbage_at_top", []),
    ("label", ["make_fiber"]), ("stub", ["call_on"])])
def test_the_end_of_a_fiber(inquest, roots, kind, root):
    report = run(inquest.preload(roots, kind)).died_of(SIGSEGV)
    assert report.crashed.functions == ["crash", "fiber", *root]
    assert not early_ends(report)


def test_the_end_of_a_child_of_clone(inquest, roots):
    outcome = run(inquest.preload(roots, "clone"))
    assert outcome.status == SIGSEGV
    report = Report.only_one_in(outcome.stderr)
    assert report.crashed.functions[:3] == ["crash", "fiber", "clone_child"]
    assert len(report.crashed.frames) == 4 and not early_ends(report)


def test_a_child_that_has_only_just_been_cloned(inquest, roots):
    outcome = run(inquest.preload(roots, "raw_clone"))
    assert outcome.status == SIGSEGV
    report = Report.only_one_in(outcome.stderr)
    assert report.crashed.functions == ["raw_clone"] and not early_ends(report)


@pytest.mark.parametrize("kind", ["smashed_fiber", "smashed_near_top", "smashed_with_zero",
                                  "smashed_with_function"])
def test_an_overwritten_return_address_is_no_end(inquest, roots, kind):
    report = run(inquest.preload(roots, kind)).died_of(SIGSEGV)
    assert report.crashed.functions == ["crash", "smashes"]
    assert "overwritten" in report.notes_with("stack-corrupt")[0]


def test_a_thread_keeps_its_own_stack_in_the_child_of_a_fork(inquest, roots):
    outcome = run(inquest.preload(roots, "smashed_after_fork"))
    assert outcome.status == SIGSEGV
    assert "overwritten" in Report.only_one_in(outcome.stderr).notes_with("stack-corrupt")[0]


def test_a_return_into_code_without_tables_that_no_call_made_is_no_end(inquest, roots):
    report = run(inquest.preload(roots, "smashed_with_label")).died_of(SIGSEGV)
    assert report.crashed.functions[:2] == ["crash", "smashes"]
    assert "follows no call" in report.notes_with("stack-corrupt")[0]


def test_the_entry_of_the_dynamic_linker(inquest, compiler):
    library = compiler.build_library("unwinding/at_load.c")
    program = compiler.build("bare_crash.c", "-Wl,--no-as-needed", library)
    report = run(inquest.preload(program)).died_of(SIGSEGV)
    frames = report.crashed.frames
    assert frames[0].function == "at_load" and "/ld-" in report.image_of(frames[-1]).path
    assert {frame.trust for frame in frames[1:]} == {"cfi"}
    assert not early_ends(report)
