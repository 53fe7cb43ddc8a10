"""Of functions that share their code, a frame is in the one that was called, or names them all."""

from signal import SIGSEGV

import pytest

from harness import elf, marker, output_of, run
from harness.report import Report

NAMES = ["print_first", "print_second"]
FOLD = "-ffunction-sections -DBY_POINTER -Wl,--icf=all"


def build(flags, cc="gcc"):
    return f'{cc} -O2 "$SOURCES"/../call_sites/folded.c -o app {flags}'


def first_frame(workshop, way):
    report = run([*workshop.command(), way]).died_of(SIGSEGV)
    assert not any(frame.follows_gap or frame.tail_call for frame in report.crashed.frames)
    return report.crashed.frames[0]


def assert_folded(workshop):
    starts = [start for name, start in elf.symbols(workshop.app, kinds="tT").items()
              if "print_" in name]
    assert len(starts) == 2 and starts[0] == starts[1]


@pytest.mark.sanitized
@pytest.mark.parametrize("cc, flags", [
    ("gcc", "-fuse-ld=gold"), ("gcc", "-fuse-ld=lld -gdwarf-4"), ("gcc", "-fuse-ld=mold -gz"),
    ("gcc", "-fuse-ld=gold -gsplit-dwarf -gdwarf-4"), ("clang", "-fuse-ld=lld"),
    ("clang -x c++", "-fuse-ld=gold -gdwarf-4")])
def test_a_linker_s_folded_function_is_chosen_by_its_caller(workshop, cc, flags):
    workshop.shell(build(f"-g {FOLD} {flags}", cc))
    assert_folded(workshop)
    suffix = "(box*)" if "c++" in cc else ""
    for name in NAMES:
        frame = first_frame(workshop, name)
        assert (frame.function, frame.place) == (name + suffix, marker(f"folded_{name}"))
        assert not frame.shared_with

    frame = first_frame(workshop, "pointer")
    assert sorted([frame.function, *frame.shared_with]) == [name + suffix for name in NAMES]
    assert frame.place == marker("folded_" + frame.function.removesuffix(suffix))


def test_a_caller_without_debug_information_chooses_by_its_relocation(workshop):
    workshop.shell(build(f"-g {FOLD} -fuse-ld=gold -shared -fPIC -Wl,-Bsymbolic -Dmain=unused"))
    assert_folded(workshop)
    workshop.shell("mv app libfolded.so")
    for name in NAMES:
        workshop.shell(f"echo 'int {name}(void *); int main(void) {{ return {name}(0); }}' >main.c",
                       "gcc -s main.c $PWD/libfolded.so -o app")
        frame = first_frame(workshop, name)
        assert (frame.function, frame.place) == (name, marker(f"folded_{name}"))
        assert not frame.shared_with


@pytest.mark.parametrize("cc", ["gcc", "g++"])
def test_the_function_that_gcc_folded_away_has_its_file_and_no_line(workshop, cc):
    workshop.shell(build("-g -DLINKAGE=static", cc))
    assert_folded(workshop)
    kept, folded = (first_frame(workshop, name) for name in NAMES)
    assert [frame.function.split("(")[0] for frame in (kept, folded)] == NAMES
    assert kept.place == marker("folded_print_first")
    assert (folded.file, folded.line) == (kept.file, None)
    assert not kept.shared_with and not folded.shared_with


def test_a_function_that_gcc_reduced_to_a_jump_keeps_its_name(workshop):
    body = "(int *p) { while (p[1]) puts(p[2] ? __FILE__ : __DATE__); return *p; }"
    (workshop.directory / "two.c").write_text(
        f"#include <stdio.h>\nint kept{body}\nint folded{body}\n")
    workshop.shell("echo 'int folded(int *); int main(void) { return folded(0) + 1; }' >main.c",
                   "gcc -g -Os two.c main.c -o app",
                   "objdump --disassemble=folded app | grep '<kept>'")
    frame = first_frame(workshop, "")
    assert (frame.function, frame.line) == ("folded", None) and frame.file.endswith("/two.c")


def test_mangled_names_tell_without_debug_information(workshop, inquest):
    workshop.shell(build(f"{FOLD} -fuse-ld=lld", "g++"))
    stored = workshop.directory / "report"
    stored.write_text(run([*workshop.command(), "print_second"]).stderr)
    show = [inquest.command, "show", stored]
    for flags in [], ["--symbolicate=off"]:
        frame = Report.only_one_in(output_of([*show, "--format=json", *flags])).crashed.frames[0]
        assert (frame.function, frame.shared_with) == ("print_first(box*)", ["print_second(box*)"])
        assert "[code shared with print_second(box*)]" in output_of([*show, *flags])
