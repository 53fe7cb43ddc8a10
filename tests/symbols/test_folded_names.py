"""What a report names from the DWARF of folded code is the shown function's, or is left out."""

import json
from signal import SIGSEGV

import pytest

from harness import output_of, run
from harness.report import Report

FRUITS = ["apple", "banana"]
FOLD = "-ffunction-sections -fno-ipa-icf -DBY_POINTER -Wl,--icf=all -fuse-ld="
FOLDERS = {"gcc": "-DLINKAGE=static -fno-ipa-sra",
           **{linker: FOLD + linker for linker in ("gold", "lld", "mold")}}


def build(workshop, flags, cc="gcc"):
    workshop.shell(f'{cc} -g -O2 -Wl,--build-id "$SOURCES"/../call_sites/twins.c -o app {flags}')


def crash(workshop, way, **options):
    return run([*workshop.command(**options), way]).died_of(SIGSEGV)


def show_later(workshop, way):
    """The report of a stripped copy, once `inquest show` has the debug file."""
    workshop.shell("mkdir -p later", "test -e later/app.debug || "
                   "{ objcopy --only-keep-debug app later/app.debug && strip app; }")
    stored = workshop.directory / "report.json"
    stored.write_text(json.dumps(crash(workshop, way)))
    return Report.only_one_in(output_of([workshop.inquest.command, "show", "--format=json",
                                         f"--debug-dir={workshop.directory}/later", stored]))


def assert_own_expressions(reports, folder, function, expression):
    """gold describes both twins, and the others only the one that they keep."""
    for fruit, report in reports.items():
        assert f"{function}_{fruit}" in [(frame.function or "").split("(")[0]
                                         for frame in report.crashed.frames]
        assert report.cause.expression in (expression.format(fruit), None)
        assert all(other == fruit or other not in report.cause.summary for other in FRUITS)
    named = [report for report in reports.values() if report.cause.expression]
    assert len(named) == (2 if folder == "gold" else 1)


@pytest.mark.sanitized
@pytest.mark.parametrize("cc", ["gcc", "g++"])
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_expression_and_the_variables_are_the_shown_twin_s(workshop, folder, cc):
    build(workshop, FOLDERS[folder], cc)
    reports = {fruit: crash(workshop, f"read_{fruit}", variables="arguments") for fruit in FRUITS}
    shown = {fruit: [variable.name for variable in report.crashed.frames[0].variables or []]
             for fruit, report in reports.items()}
    assert all(names in ([], [fruit]) for fruit, names in shown.items())
    assert folder == "gold" or any(shown.values())
    assert_own_expressions(reports, folder, "read", "{}->weight")


@pytest.mark.parametrize("folder", FOLDERS)
def test_an_argument_of_the_c_library_is_the_calling_twin_s(workshop, folder):
    build(workshop, FOLDERS[folder])
    reports = {fruit: crash(workshop, f"measure_{fruit}") for fruit in FRUITS}
    assert_own_expressions(reports, folder, "measure", "strlen({}->name)")


@pytest.mark.parametrize("folder", FOLDERS)
def test_show_adds_the_shown_twin_s_expression(workshop, folder):
    build(workshop, FOLDERS[folder] + " -gz")
    reports = {fruit: show_later(workshop, f"read_{fruit}") for fruit in FRUITS}
    assert_own_expressions(reports, folder, "read", "{}->weight")


@pytest.mark.parametrize("way", ["jump", "after"])
@pytest.mark.parametrize("folder", FOLDERS)
def test_a_twin_without_a_frame_is_not_mistaken(workshop, folder, way):
    build(workshop, FOLDERS[folder])
    for fruit, other in FRUITS, reversed(FRUITS):
        assert other not in crash(workshop, f"{way}_{fruit}").cause.summary


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_an_undecided_twin_names_nothing(workshop, linker):
    build(workshop, FOLDERS[linker])
    report = crash(workshop, "pointer", variables="arguments")
    assert report.crashed.frames[0].shared_with and not report.crashed.frames[0].variables
    assert report.cause.summary == "null pointer dereference: read of 0x8"


@pytest.mark.parametrize("linker", ["bfd", "mold"])
def test_the_same_functions_have_their_expressions_when_not_folded(workshop, linker):
    build(workshop, f"-fno-ipa-icf -fuse-ld={linker}")
    for way, expression in {"read": "{}->weight", "measure": "strlen({}->name)",
                            "jump": "{}->ripen(...)", "after": "after_{}(...)->weight"}.items():
        for fruit in FRUITS:
            assert crash(workshop, f"{way}_{fruit}").cause.expression == expression.format(fruit)


def test_a_function_that_gcc_reduced_to_a_jump_names_nothing(workshop):
    body = "int eat_@(int *@) { while (@[1]) puts(@[2] ? __FILE__ : __DATE__); return *@; }\n"
    (workshop.directory / "two.c").write_text(
        "#include <stdio.h>\n" + "".join(body.replace("@", fruit) for fruit in FRUITS))
    workshop.shell("echo 'int eat_banana(int *); int main() { return eat_banana(0) + 1; }' >main.c",
                   "gcc -g -Os two.c main.c -o app",
                   "objdump --disassemble=eat_banana app | grep '<eat_apple>'")
    report = workshop.crash(variables="arguments")
    frame = report.crashed.frames[0]
    assert (frame.function, frame.variables, report.cause.expression) == ("eat_banana", None, None)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize("source", [
    'extern "C" { APART int own(int *p) { return *p; }\n'
    'int other(int *) __attribute__((alias("own"))); }\n'
    "int main() { return other(none) + 1; }",
    "struct box { int size; APART box(int *); };\n"
    "box::box(int *p) { size = *p; }\n"
    "int main() { return box(none).size; }",
    "APART __attribute__((cold)) void rare() { none = none; }\n"
    "APART int own(int *p, int n) { if (n) { rare(); n = *p; rare(); } return n * 77; }\n"
    "int main() { return own(none, 1) + 1; }",
    "APART int own(int *p) { return *p; }\n"
    'int constrained(int *) asm("_Z3ownPiQLb1E") __attribute__((alias("_Z3ownPi")));\n'
    "int (*volatile call)(int *) = own;\n"
    "int main() { return call(none) + 1; }"], ids=["alias", "constructor", "cold", "requires"])
def test_one_function_with_several_symbols_keeps_its_names(workshop, source, linker):
    (workshop.directory / "main.cc").write_text("int *volatile none;\n" + source)
    workshop.shell(f"g++ -g -O2 '-DAPART=__attribute__((noipa))' -fuse-ld={linker} main.cc -o app")
    report = workshop.crash(variables="arguments")
    assert report.cause.expression == "*p" and "shared_with" not in report.crashed.frames[0]
    assert "p" in [variable.name for variable in report.crashed.frames[0].variables]


def test_show_does_not_name_the_other_twin_in_a_cycle(workshop):
    (workshop.directory / "main.c").write_text(
        "int turn(int);\n"
        "APART int apple(int n) { return turn(n) * n; }\n"
        "APART int banana(int n) { return turn(n) * n; }\n"
        "APART int turn(int n) { return banana(n + 1) * 77 + n; }\n"
        "int main(void) { return apple(0) + 1; }\n")
    workshop.shell(f"gcc -g -O2 '-DAPART=__attribute__((noipa))' -Wl,--build-id {FOLD}lld "
                   "main.c -o app")
    report = show_later(workshop, "")
    assert "banana" in [frame.function for frame in report.crashed.frames[:2]]
    assert "turns of" in report.cause.summary and "apple" not in report.cause.summary


@pytest.mark.parametrize("linker", ["lld", "mold"])
def test_a_cycle_says_that_its_function_is_undecided(workshop, linker):
    (workshop.directory / "main.c").write_text(
        "int (*volatile next)(int);\n"
        "int apple(int n) { return next(n + 1) * 77 + n; }\n"
        "int banana(int n) { return next(n + 1) * 77 + n; }\n"
        "int main(int argc, char **argv) { next = argc > 5 ? apple : banana; return next(0); }\n")
    workshop.shell(f"gcc -g -O2 {FOLD}{linker} main.c -o app")
    report = workshop.crash()
    assert report.cause.summary.endswith(
        f"turns of {report.crashed.frames[1].function} (or a function that shares its code)")
