"""Names for code that no symbol's extent holds: stubs, and functions without a size."""

import json
import re
import shutil
import tempfile
from signal import SIGSEGV

import pytest

from harness import Report, elf, output_of, run
from harness.machine import CPU, TOOL_PREFIX, by_cpu

IBT = by_cpu(x86_64=["-fcf-protection", "-Wl,-z,ibtplt"],
             aarch64=["-mbranch-protection=standard", "-Wl,-z,force-bti,-z,pac-plt"])
LAYOUTS = {
    "bfd": [],
    "bfd now": ["-Wl,-z,now"],
    "bfd marked": IBT,
    "gold no-pie": ["-fuse-ld=gold", "-no-pie"],
    "lld": ["-fuse-ld=lld"],
    "mold": ["-fuse-ld=mold"],
    **by_cpu(aarch64={}, x86_64={
        "lld marked": ["-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt"],
        "lld retpoline": ["-fuse-ld=lld", "-Wl,-z,retpolineplt"]}),
}


def crash_in_stub(inquest, program, **options):
    return run(inquest.wrap(program, format="json", **options)).died_of(SIGSEGV)


def named_again(inquest, report, offsets):
    """What `inquest show` calls these offsets in the image of the report's first frame."""
    first = report.crashed.frames[0]
    frames = [{"address": hex(offset), "offset": hex(offset), "image": first.image,
               "kind": first.kind, "trust": first.trust} for offset in offsets]
    stored = {**report, "threads": [{**report.crashed, "frames": frames}]}
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(stored, separators=(",", ":")), file=file, flush=True)
        shown = output_of([inquest.command, "show", "--format=json", file.name])
    return Report.only_one_in(shown).crashed.functions


@pytest.mark.sanitized
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_fault_in_a_stub_names_the_function_that_it_leads_to(inquest, compiler, layout):
    program = compiler.build("names/stubs.c", "-fno-builtin", *LAYOUTS[layout])
    first = crash_in_stub(inquest, program).crashed.frames[0]
    assert (first.function, first.name_guessed) == ("memcpy@plt", None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_call_into_a_stub_is_named(inquest, compiler, layout):
    program = compiler.build("names/stubs.c", "-fno-builtin", *LAYOUTS[layout])
    code = output_of([TOOL_PREFIX + "objdump", "--disassemble=main", program])
    targets = [int(target, 16) for target in re.findall(r"\t(?:call|bl)\s+([0-9a-f]+) ", code)]
    names = named_again(inquest, crash_in_stub(inquest, program),
                        [target + step for target in targets for step in (0, 4)])
    called = ["getpagesize", "mprotect", "memcpy", "getppid", "own_sum"]
    assert [name for name in names if name != "__stack_chk_fail@plt"] == [
        f"{name}@plt" for name in called for _ in range(2)]


def test_a_stored_stub_keeps_its_name_where_only_a_debug_file_is_left(inquest, compiler, tmp_path):
    built = compiler.build("names/stubs.c", "-fno-builtin", *LAYOUTS["mold"])
    program = shutil.copy(built, tmp_path)
    (tmp_path / "report").write_text(run(inquest.wrap(program, format="json")).stderr)
    output_of([TOOL_PREFIX + "objcopy", "--only-keep-debug", program])
    shown = output_of([inquest.command, "show", "--format=json", f"--debug-dir={tmp_path}",
                       tmp_path / "report"])
    assert Report.only_one_in(shown).crashed.functions[0] == "memcpy@plt"


def test_every_stub_of_the_c_library_has_objdumps_name(inquest, compiler):
    command = inquest.wrap(compiler.build("aliases.c"), "free", format="json")
    report = run(command).died_of(SIGSEGV)
    path = report.image_of(report.crashed.frames[0]).path
    code = output_of([TOOL_PREFIX + "objdump", "-d", "-j.plt", "-j.plt.sec", "-j.plt.got", path])
    stubs = re.findall(r"^([0-9a-f]+) <(.*@plt)>:$", code, re.MULTILINE)
    names = named_again(inquest, report, [int(start, 16) for start, _ in stubs])
    assert len(stubs) > 10
    indirect = elf.symbols(path, "--dynamic", kinds="i")
    for (_, expected), name in zip(stubs, names):
        if not expected.startswith("*ABS*"):
            assert name == re.sub(r"@@?GLIBC[^@]*", "", expected)
        elif int(expected.removeprefix("*ABS*+").removesuffix("@plt"), 16) in indirect.values():
            assert name.endswith("@plt")
    assert "strchr@plt" in names


# What the function is called with all of its symbols, and when stripped. Only x86's code is read.
STRAIGHT = CPU == "x86_64"
UNSIZED = {
    "straight": ("straight", "straight" if STRAIGHT else None),
    "untyped": ("untyped", "untyped" if STRAIGHT else None),
    "described": ("described", "described"),
    "jumping": ("jumping", None),
    "hidden": ("hidden", None),
    "past_record": (None, None),
    "other_record": (None, None),
    "past_sized": (None, None),
    "other_section": (None, None),
}


@pytest.mark.sanitized
@pytest.mark.parametrize("strip", [None, "--strip-all", "--discard-all"])
def test_a_function_without_a_size_is_a_guess_that_ends_at_other_code(inquest, compiler, tmp_path,
                                                                      strip):
    library = shutil.copy(compiler.build_library("names/unsized.c"), tmp_path)
    if strip:
        output_of([TOOL_PREFIX + "strip", strip, library])
    caller = compiler.build("names/unsized.c", "-DCALLER")
    for place, names in UNSIZED.items():
        command = inquest.wrap(caller, library, f"to_{place}", format="json", debug_dir="")
        first = run(command).died_of(SIGSEGV).crashed.frames[0]
        name = names[bool(strip)]
        assert (place, first.function, first.name_guessed) == (place, name, bool(name) or None)


def test_an_entry_point_without_a_size_is_no_guess(workshop):
    workshop.shell("echo 'int main(void) { return *(volatile int *)0; }' >main.c",
                   "gcc main.c -o app")
    text = output_of(["objdump", "-hj.text", workshop.app]).split(".text")[1].split()[1]
    offset = elf.symbols(workshop.app, kinds="T")["_start"] - int(text, 16)
    workshop.shell("objcopy --strip-symbol=_start app",
                   f"objcopy --add-symbol=_start=.text:{offset},global,function app")
    last = run(workshop.command()).died_of(SIGSEGV).crashed.frames[-1]
    assert (last.function, last.name_guessed) == ("_start", None)
