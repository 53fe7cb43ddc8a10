"""Functions that left the stack by a jump are rebuilt from call sites, or marked as missing."""

import json
from signal import SIGABRT, SIGSEGV

import pytest

from harness import marker, output_of, run
from harness.report import Report
from harness.workshop import FILE_BY_ID, SPLIT_OFF

HERE = '"$SOURCES"/../call_sites/chain'
CHAIN = [("write_null", ""), ("hand_over", "inlined tail_call"), ("relay", "tail_call"),
         ("begin", "tail_call"), ("main", "")]


def build(flags="", cc="gcc"):
    return f"{cc} -g -O2 -Wl,--build-id {HERE}/*.c -o app {flags}"


def split_by_clang(flags):
    return f"clang -g -O2 -gsplit-dwarf {flags} -c {HERE}/*.c && gcc *.o -o app"


def with_library(inside, outside):
    return (f"(cd {HERE} && gcc -g -O2 -shared -fPIC {inside} -o $OLDPWD/libcalls.so && "
            f"gcc -g -O2 {outside} -o $OLDPWD/app $OLDPWD/libcalls.so)")


BUILDS = {
    "gcc dwarf5": [build()],
    "gcc dwarf4 no-pie zlib": [build("-gdwarf-4 -no-pie -gz")],
    "gcc lto zlib": [build("-flto -gz")],
    "gcc dwo": [build("-gsplit-dwarf")],
    "gcc dwp dwarf4": [build("-gsplit-dwarf -gdwarf-4"), "dwp -e app", "rm *.dwo"],
    "gcc dwz": [build(), "cp app twin && dwz -m $PWD/shared app twin", SPLIT_OFF, FILE_BY_ID],
    "clang dwarf5 lld": [build("-fuse-ld=lld", "clang")],
    "clang dwarf4 mold": [build("-gdwarf-4 -fuse-ld=mold", "clang")],
    "clang dwo": [split_by_clang("")],
    "jump into a library": [with_library("last.c", "first.c middle.c")],
    "jumps in both images": [with_library("middle.c last.c", "first.c")],
}


def marks(frame):
    return " ".join(key for key in ("inlined", "tail_call", "follows_gap", "shared_with")
                    if frame.get(key))


def up_to_main(report):
    frames = report.crashed.frames
    return frames[:report.crashed.functions.index("main") + 1]


def outline(report):
    return [(frame.function, marks(frame)) for frame in up_to_main(report)]


def crash(workshop, way, **options):
    return run([*workshop.command(**options), way]).died_of(SIGSEGV)


def assert_whole_chain(report):
    assert outline(report) == CHAIN
    assert [frame.place for frame in up_to_main(report)] == [
        marker(f"calls_{name}") for name, _ in CHAIN]


@pytest.fixture
def program(compiler):
    return compiler.build("call_sites/chain/*.c", "-foptimize-sibling-calls")


@pytest.mark.sanitized
@pytest.mark.parametrize("name", BUILDS)
def test_the_one_chain_that_fits_is_rebuilt_and_nothing_else(workshop, name):
    workshop.shell(*BUILDS[name])
    report = crash(workshop, "chain")
    assert_whole_chain(report)
    assert not report.notes
    for way in "fork", "pointer", "cycle":
        assert outline(crash(workshop, way)) == [("write_null", ""), ("main", "follows_gap")], way
    for way in "alias", "ifunc", "indirect":
        assert outline(crash(workshop, way)) == [("write_null", ""), ("main", "")], way


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_destructors_and_local_functions_are_followed(inquest, compiler, cc):
    program = compiler.build("call_sites/tail_calls.cc", "-foptimize-sibling-calls", cc=cc)
    report = run(inquest.wrap(program, format="json")).died_of(SIGSEGV)
    assert outline(report) == [("write_null(int)", ""), ("close_down(int)", "tail_call"),
                               ("Base::~Base()", "tail_call"), ("Derived::~Derived()", "tail_call"),
                               ("main", "")]


def test_a_function_without_debug_information_leaves_a_gap(workshop):
    workshop.shell(f"gcc -O2 -c {HERE}/middle.c",
                   f"gcc -g -O2 {HERE}/first.c middle.o {HERE}/last.c -o app")
    assert outline(crash(workshop, "chain")) == [("write_null", ""), ("main", "follows_gap")]


def test_a_call_that_the_linker_redirects_leaves_no_gap(workshop):
    workshop.shell("echo 'void __wrap_write_null_by_alias(int *p) { *p = 0; }' >wrap.c",
                   build("wrap.c -Wl,--wrap=write_null_by_alias"))
    assert outline(crash(workshop, "alias")) == [("__wrap_write_null_by_alias", ""), ("main", "")]


def test_the_cache_gives_the_same_chain(workshop, inquest):
    cache = workshop.directory / "cache"
    workshop.shell(build(), f"{inquest.command} index --cache={cache} app", "strip app")
    assert_whole_chain(crash(workshop, "chain", cache=cache))


@pytest.mark.sanitized
def test_show_rebuilds_them_once_and_keeps_unknown_fields_in_place(inquest, program, tmp_path):
    stored = run(inquest.wrap(program, "chain", format="json", symbolicate="off")).died_of(SIGSEGV)
    for number, frame in enumerate(stored["threads"][0]["frames"]):
        frame["later"] = number
    text = json.dumps(stored)
    for _ in range(2):
        (tmp_path / "report").write_text(text)
        text = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        shown = json.loads(text)
        later = [frame.pop("later", None) for frame in shown["threads"][0]["frames"]]
        assert later[:len(CHAIN)] == [0, None, None, None, 1]
        assert_whole_chain(Report.only_one_in(json.dumps(shown) + "\n"))


def test_a_recursion_through_a_tail_call_is_folded_and_limited(inquest, program):
    whole = run(inquest.wrap(program, "recursion", format="json", limit="none")).died_of(SIGSEGV)
    turn = [("step_down", "tail_call"), ("descend", "")]
    assert outline(whole) == [("write_null", ""), ("descend", ""), *turn * 100, ("main", "")]

    text = run(inquest.wrap(program, "recursion")).stderr
    assert text.count("step_down [tail call]") == 1 and "repeat 99 more times" in text

    cut = run(inquest.wrap(program, "recursion", format="json", limit=10)).died_of(SIGSEGV)
    elements = cut["threads"][0]["frames"]
    assert len(elements) == 10
    assert sum(each.get("omitted", 1) for each in elements) == len(whole.crashed.frames)


def test_the_tail_call_inside_abort_is_found_in_libc(inquest, program):
    report = run(inquest.wrap(program, "abort", format="json")).died_of(SIGABRT)
    if not report.crashed.frames[0].file:
        pytest.skip("libc has no debug information here")
    assert [name for name, mark in outline(report) if mark == "tail_call"] == ["pthread_kill"]
    assert not any(frame.follows_gap for frame in report.crashed.frames)


SINK = """
int *volatile none;
__attribute__((noinline)) void sink(int value) { *none = value; }
"""
HOOK = "void sink(int); __attribute__((noinline%s)) void hook(int value) { sink(value + %d); }\n"


def test_a_library_s_function_that_the_program_replaces_is_not_rebuilt(workshop):
    (workshop.directory / "hooks.c").write_text(
        SINK + HOOK % ("", 1) + "int start(int value) { hook(value); return 3; }")
    (workshop.directory / "own.c").write_text(HOOK % ("", 2))
    workshop.shell("echo 'int start(int); int main(void) { return start(1) + 1; }' >main.c",
                   "gcc -g -O2 -shared -fPIC hooks.c -o libhooks.so",
                   "gcc -g -O2 main.c $PWD/libhooks.so -o app")
    assert outline(crash(workshop, "")) == [
        ("sink", ""), ("hook", "tail_call"), ("start", ""), ("main", "")]
    workshop.shell("gcc -g -O2 main.c own.c $PWD/libhooks.so -o app")
    assert outline(crash(workshop, "")) == [("sink", ""), ("start", "follows_gap"), ("main", "")]


def test_the_function_that_overrides_a_weak_one_is_rebuilt(workshop):
    (workshop.directory / "main.c").write_text(
        HOOK % (", weak", 1) + "int main(void) { hook(1); return 1; }")
    (workshop.directory / "strong.c").write_text(SINK + HOOK % ("", 2))
    workshop.shell("gcc -g -O2 main.c strong.c -o app")
    report = crash(workshop, "")
    assert outline(report) == [("sink", ""), ("hook", "tail_call"), ("main", "")]
    assert report.crashed.frames[1].file.endswith("/strong.c")
