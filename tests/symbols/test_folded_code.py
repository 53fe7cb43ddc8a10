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


def assert_folded(workshop, may_drop_symbol=False):
    starts = [start for name, start in elf.symbols(workshop.app, kinds="tTW").items()
              if "print_" in name]
    assert len(set(starts)) == 1 and (len(starts) == 2 or may_drop_symbol)


def assert_chosen_by_caller(workshop, cc):
    suffix = "(box*)" if "++" in cc else ""
    for name in NAMES:
        frame = first_frame(workshop, name)
        assert (frame.function, frame.place) == (name + suffix, marker(f"folded_{name}"))
        assert not frame.shared_with

    frame = first_frame(workshop, "pointer")
    assert sorted([frame.function, *frame.shared_with]) == [name + suffix for name in NAMES]
    assert frame.place == marker("folded_" + frame.function.removesuffix(suffix))


def drop_folded_symbol(workshop, names):
    """As newer releases of mold do by themselves."""
    [start] = {start for symbol, start in elf.symbols(workshop.app, kinds="tT").items()
               if any(name in symbol for name in names)}
    kept = output_of(["llvm-symbolizer", "--functions=short", "-e", workshop.app, hex(start)],
                     cwd=workshop.directory).split()[0]
    [folded] = set(names) - {kept}
    workshop.shell(f"objcopy --wildcard --strip-symbol='*{folded}*' app")


@pytest.mark.sanitized
@pytest.mark.parametrize("cc, flags", [
    ("gcc", "-fuse-ld=gold"), ("gcc", "-fuse-ld=lld -gdwarf-4"), ("gcc", "-fuse-ld=mold -gz"),
    ("gcc", "-fuse-ld=gold -gsplit-dwarf -gdwarf-4"), ("clang", "-fuse-ld=lld"),
    ("clang -x c++", "-fuse-ld=gold -gdwarf-4")])
def test_a_linker_s_folded_function_is_chosen_by_its_caller(workshop, cc, flags):
    workshop.shell(build(f"-g {FOLD} {flags}", cc))
    assert_folded(workshop, may_drop_symbol="mold" in flags)
    assert_chosen_by_caller(workshop, cc)


@pytest.mark.parametrize("cc, flags", [
    ("gcc", ""), ("gcc", "-gdwarf-4 -gz"), ("gcc", "-gsplit-dwarf"), ("g++", ""), ("clang", "")])
def test_a_folded_function_without_a_symbol_is_known_by_its_lines(workshop, cc, flags):
    workshop.shell(build(f"-g {FOLD} -fuse-ld=mold {flags}", cc))
    drop_folded_symbol(workshop, NAMES)
    assert_chosen_by_caller(workshop, cc)


def test_unused_code_of_the_same_size_is_no_twin(workshop):
    (workshop.directory / "one.c").write_text("int age(int *p) { return p[1] * 77; }\n"
                                              "int unused(int *p) { return p[2] * 77; }\n")
    (workshop.directory / "two.c").write_text("int before(int *p) { return p[3] * 77; }\n"
                                              "int total(int *p) { return p[1] * 77; }\n"
                                              "int after(int *p) { return p[4] * 77; }\n")
    workshop.shell("echo 'int age(int *), total(int *), two[2], (*volatile call)(int *) = total;"
                   "int main(void) { return age(two) + call(0); }' >main.c",
                   f"gcc -g -O2 {FOLD} -Wl,--gc-sections -fuse-ld=mold *.c -o app")
    drop_folded_symbol(workshop, ["age", "total"])
    frame = first_frame(workshop, "")
    assert sorted([frame.function, *frame.shared_with]) == ["age", "total"]


@pytest.mark.parametrize("source, name, line", [
    ("template <class T> struct box { APART T get(T *p) { return p[1] * 77; } };\n"
     "int main() { return box<int>().get(two) + box<unsigned>().get((unsigned *)none); }",
     "box<unsigned int>::get", 1),
    ("static APART int age(int *p) { return p[1] * 77; }\n"
     "static APART int total(int *p) { return p[1] * 77; }\n"
     "int main() { return age(two) + total(none); }", "total", 2)], ids=["template", "static"])
def test_mold_s_twins_in_cxx(workshop, source, name, line):
    (workshop.directory / "main.cc").write_text("int two[2], *none; " + source)
    workshop.shell(f"g++ -g -O2 '-DAPART=__attribute__((noipa))' {FOLD} -fuse-ld=mold *.cc -o app")
    frame = first_frame(workshop, "")
    assert (frame.function.split("(")[0], frame.line, frame.shared_with) == (name, line, None)


def test_a_constructor_with_an_alias_keeps_its_line(workshop):
    (workshop.directory / "main.cc").write_text(
        "struct box { int size; box(int *); };\n"
        "box::box(int *p) { size = *p; }\n"
        'void other() __attribute__((alias("_ZN3boxC2EPi")));\n'
        "int main() { return box(0).size; }\n")
    workshop.shell("g++ -g -w main.cc -o app")
    frame = first_frame(workshop, "")
    assert (frame.function, frame.line) == ("box::box(int*)", 2)


def test_variants_of_a_constructor_that_cannot_be_demangled_are_one_function(workshop):
    (workshop.directory / "main.cc").write_text(
        "namespace { struct box { int size; box(int *p) { size = *p; } }; }\n"
        "int main() { return box(0).size; }\n")
    workshop.shell("g++ -g -S main.cc", "sed -i 's/3boxC[12]EPi/&Q9/g' main.s", "g++ main.s -o app")
    frame = first_frame(workshop, "")
    assert (frame.function[-2:], frame.line, frame.shared_with) == ("Q9", 1, None)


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


@pytest.mark.parametrize("flags", ["-DLINKAGE=static", f"{FOLD} -fuse-ld=gold"])
def test_plain_names_are_both_given_without_debug_information(workshop, flags):
    workshop.shell(build(flags))
    assert_folded(workshop)
    frame = first_frame(workshop, "print_second")
    assert sorted([frame.function, *frame.shared_with]) == NAMES


@pytest.mark.parametrize("flags, name", [("'-DLINKAGE=__attribute__((weak))'", "print_second"),
                                         ("-Dprint_second=__print_second", "__print_second")])
def test_a_weak_or_reserved_name_with_a_definition_is_no_alias(workshop, flags, name):
    workshop.shell(build(f"-g {FOLD} -fuse-ld=lld {flags}"))
    assert_folded(workshop)
    frame = first_frame(workshop, "print_second")
    assert (frame.function, frame.place) == (name, marker("folded_print_second"))


def test_an_alias_starts_no_search_of_other_units(workshop, inquest):
    """libc has thousands of units, and `printf` is also `_IO_printf`."""
    workshop.shell("""echo 'int main(void) { return printf("%s!", (char *)8) + 1; }' >main.c""",
                   "gcc -g -include stdio.h main.c -o app")
    peak = workshop.directory / "peak"
    command = inquest.wrap(workshop.app, format="json")
    crashed = run(["/usr/bin/time", "-q", "-f%M", "-o", peak, *command])
    frames = Report.only_one_in(crashed.stderr).crashed.frames
    if not frames[0].file:
        pytest.skip("libc has no debug information here")
    assert not any(frame.shared_with for frame in frames)
    assert int(peak.read_text()) < 40 << 10


@pytest.mark.parametrize("linker", ["gold", "lld", "mold"])
def test_a_twin_in_another_unit_is_found_also_from_the_cache(workshop, inquest, linker):
    cache = workshop.directory / "cache"
    for name in "age", "total":
        workshop.shell(f"echo 'int {name}(int *p) {{ return p[1] * 77; }}' >{name}.c")
    workshop.shell("echo 'int age(int *), total(int *), two[2];"
                   "int main(void) { return age(two) + total(0); }' >main.c",
                   f"gcc -g -O2 {FOLD} -fuse-ld={linker} -Wl,--build-id *.c -o app",
                   f"{inquest.command} index --cache={cache} app", "strip -R .comment app")
    frame = run(workshop.command(cache=cache)).died_of(SIGSEGV).crashed.frames[0]
    assert (frame.function, frame.line, frame.shared_with) == ("total", 1, None)
    assert frame.file.endswith("/total.c")


def test_an_alias_keeps_its_line_in_a_program_too_large_to_search(workshop):
    workshop.shell("echo 'static void filler(void) {}' >filler.c",
                   "echo 'int own(int *p) { return *p; }"
                   "int other(int *) __attribute__((alias(\"own\")));' >own.c",
                   "echo 'int other(int *); int main(void) { return other(0) + 1; }' >main.c",
                   "gcc -g -c filler.c",
                   "gcc -g -O2 -fuse-ld=lld main.c own.c -o app" + " filler.o" * 600)
    frame = first_frame(workshop, "")
    assert (frame.function, frame.line, frame.shared_with) == ("own", 1, ["other"])
