"""Every compiler, linker and form of debug information gives the same stack for the same crash."""

from signal import SIGABRT, SIGSEGV

import pytest

from harness import elf, marker, run
from harness.programs import RUST_LEGACY_NAMES
from harness.workshop import (FILE_BY_ID, LINK, SPLIT_OFF, build, calls_in, expected_calls,
                              own_frames)

ZSTD = "objcopy --compress-debug-sections=zstd"
DWZ = "cp app twin && dwz -m shared app twin"
NAMES = ["settle", "pay", "main"]

# Large units that hold no frame, before and after those that do, for the reader to skip.
PADDED = ['for unit in before after; do seq 600 | sed "s/.*/int ${unit}_&;/" >$unit.c; done',
          build("-O2 -gz after.c", "gcc before.c")]


def mixed(inner, outer, flags):
    return (f'{inner} -g -O2 -I"$ROOT" -c "$SOURCES"/inner.c && '
            f'{outer} -g -O2 -I"$ROOT" -c "$SOURCES"/outer.c && '
            f"gcc inner.o outer.o -o app {flags}")


# Each compiler meets each linker, each level of optimization and each version of DWARF.
BUILDS = {
    "gcc bfd O0 dwarf4 no-pie": [build("-O0 -gdwarf-4 -no-pie")],
    "gcc bfd lto dwarf5 zlib": [build("-O2 -flto -gz")],
    "gcc gold O2 dwarf5 zlib-gnu": [build("-O2 -fuse-ld=gold -gz=zlib-gnu")],
    "gcc gold lto dwarf4 no-pie": [build("-O2 -flto -fuse-ld=gold -gdwarf-4 -no-pie")],
    "gcc lld O2 dwarf5 gc": [build("-O2 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections")],
    "gcc mold O2 dwarf4 zstd": [build("-O2 -fuse-ld=mold -gdwarf-4"), f"{ZSTD} app"],
    "gcc mold lto debuglink": [build("-O2 -flto -fuse-ld=mold"), SPLIT_OFF, LINK],
    "gcc no aranges": [*PADDED, "objcopy -R .debug_aranges app"],
    "gcc zlib padded": PADDED,
    "gcc debuglink by crc": [build("-O2 -Wl,--build-id=none"), SPLIT_OFF, LINK],
    "gcc build-id zstd": [build(), SPLIT_OFF, f"{ZSTD} app.debug", FILE_BY_ID],
    "gcc dwz build-id": [build(), DWZ.replace("shared", "$PWD/shared"), SPLIT_OFF, FILE_BY_ID],
    "gcc dwz dwarf5 sup": [build(), DWZ.replace("dwz", "dwz -5")],
    "gcc dwo dwarf5": [build("-O2 -gsplit-dwarf")],
    "gcc dwo dwarf4 gold": [build("-O2 -gsplit-dwarf -gdwarf-4 -fuse-ld=gold")],
    "gcc dwp dwarf4": [build("-O2 -gsplit-dwarf -gdwarf-4"), "dwp -e app", "rm *.dwo"],
    "clang bfd O2 dwarf5 zlib": [build("-O2 -gz", "clang")],
    "clang gold O0 dwarf5 no-pie": [build("-O0 -fuse-ld=gold -no-pie", "clang")],
    "clang lld lto dwarf5": [build("-O2 -flto -fuse-ld=lld", "clang")],
    "clang lld thin-lto dwarf4": [build("-O2 -flto=thin -fuse-ld=lld -gdwarf-4", "clang")],
    "clang mold O2 build-id": [build("-O2 -fuse-ld=mold", "clang"), SPLIT_OFF, FILE_BY_ID],
    "clang dwz dwarf4": [build("-O2 -gdwarf-4", "clang"), DWZ],
    "clang dwo dwarf5": [mixed("clang -gsplit-dwarf", "clang -gsplit-dwarf", "-fuse-ld=lld")],
    "clang dwp dwarf5": [mixed("clang -gsplit-dwarf", "clang -gsplit-dwarf", ""),
                         "llvm-dwp inner.dwo outer.dwo -o app.dwp", "rm *.dwo"],
    "clang under gcc": [mixed("clang", "gcc -gdwarf-4", "")],
    "gcc under clang lld": [mixed("gcc", "clang -gdwarf-4", "-fuse-ld=lld"), f"{ZSTD} app"],
}


@pytest.mark.sanitized
@pytest.mark.parametrize("name", BUILDS)
def test_every_build_gives_the_same_calls(workshop, name):
    workshop.shell(*BUILDS[name])
    report = workshop.crash()
    assert calls_in(report) == expected_calls()
    assert not report.notes


def test_mini_debug_info_gives_names(workshop):
    workshop.shell(build(), SPLIT_OFF, "strip -g app.debug", "xz app.debug",
                   "objcopy --add-section .gnu_debugdata=app.debug.xz app")
    assert calls_in(workshop.crash()) == [(name, (None, None), False) for name in NAMES]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_a_stripped_function_never_borrows_a_nearby_export(workshop, cc):
    workshop.shell(build("-O0 -rdynamic", cc), "cp app whole", "strip app")
    report = workshop.crash()
    frames = own_frames(report)
    assert [frame.function for frame in frames] == [None, "pay", "main"]
    assert report.image_of(frames[0]).build_id == elf.build_id(workshop.app)

    exported = elf.symbols(workshop.app, "--dynamic")
    starts = sorted(elf.symbols(workshop.directory / "whole", kinds="tT").items(),
                    key=lambda symbol: symbol[1])
    below = [name for name, start in starts if start <= int(frames[0].offset, 16)]
    assert below[-1] == "settle" and below[-2] in exported


OTHER_BUILD = build("-O1 -o app.debug")


@pytest.mark.parametrize("commands", [
    [build(), SPLIT_OFF, LINK, OTHER_BUILD],
    [build(), SPLIT_OFF, OTHER_BUILD, FILE_BY_ID],
    [build("-O2 -Wl,--build-id=none"), SPLIT_OFF, LINK, "echo >>app.debug"],
    [build(), SPLIT_OFF, OTHER_BUILD, "mkdir -p debug/old", "mv app.debug debug/old/app"],
], ids=["debuglink", "build-id", "crc", "loose"])
def test_a_debug_file_of_another_build_is_refused(workshop, commands):
    workshop.shell(*commands)
    report = workshop.crash()
    assert calls_in(report) == [(None, (None, None), False)] * len(NAMES)
    [note] = report.notes_with("debug-file-mismatch")
    assert str(workshop.directory) in note and "another build" in note


def test_a_dwo_file_of_another_build_is_refused(workshop):
    workshop.shell(build("-O2 -gsplit-dwarf"), "cp app-outer.dwo app-inner.dwo")
    report = workshop.crash()
    assert calls_in(report) == [("settle", marker("toolchain_store"), False), *expected_calls()[2:]]
    assert "app-inner.dwo" in report.notes_with("debug-file-mismatch")[0]


@pytest.mark.parametrize("has_lines", [True, False], ids=["libc6-dbg", "exports only"])
@pytest.mark.parametrize("name, signal", [("realloc", SIGABRT), ("free", SIGSEGV),
                                          ("fclose", SIGSEGV)])
def test_among_aliases_the_name_is_the_one_that_was_called(inquest, compiler, name, signal,
                                                           has_lines):
    command = inquest.wrap(compiler.build("aliases.c"), name, format="json",
                           debug_dir="/usr/lib/debug" if has_lines else "")
    thread = run(command).died_of(signal).crashed
    called = thread.frames[thread.functions.index("main") - 1]
    assert (called.function, bool(called.line)) == (name, has_lines)
    assert not [function for function in thread.functions if "__GI_" in (function or "")]


@pytest.mark.parametrize("cc, flags", [
    ("g++", []), ("g++", ["-O0", "-gdwarf-4"]), ("g++", ["-flto"]),
    ("clang++", []), ("clang++", ["-flto", "-fuse-ld=lld"]),
], ids=str)
def test_inlined_cxx_calls_have_qualified_names(inquest, compiler, cc, flags):
    program = compiler.build("inlined.cc", *flags, cc=cc)
    frames = run(inquest.wrap(program, format="json")).died_of(SIGSEGV).crashed.frames[:3]
    # Parameters come from the linkage name, where the compiler wrote one.
    assert [(frame.function.removesuffix("(int)"), frame.place, frame.inlined)
            for frame in frames] == [
        ("shop::(anonymous namespace)::Till::ring", marker("till_ring"), True),
        ("shop::Cart<int>::total", marker("cart_total"), True),
        ("shop::pay", marker("shop_pay"), None)]


@pytest.mark.parametrize("flags", [RUST_LEGACY_NAMES,
                                   ["-Csymbol-mangling-version=v0", "-Clink-arg=-fuse-ld=lld"]],
                         ids=["legacy", "v0 lld"])
def test_inlined_rust_calls_have_qualified_names(inquest, compiler, flags):
    program = compiler.build("inlined.rs", *flags)
    frames = run(inquest.wrap(program, format="json")).died_of(SIGABRT).crashed.frames
    first = [frame.place for frame in frames].index(marker("rust_ring"))
    till = "inlined::shop::Till" if flags == RUST_LEGACY_NAMES else "<inlined::shop::Till>"
    assert [(frame.function, frame.place, frame.inlined) for frame in frames[first:first + 3]] == [
        ("<inlined::shop::Till as inlined::shop::Ring>::ring", marker("rust_ring"), True),
        (f"{till}::total", marker("rust_total"), True),
        ("inlined::shop::pay", marker("rust_pay"), None)]
