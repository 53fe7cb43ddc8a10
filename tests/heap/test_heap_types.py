"""Types and fields from DWARF. Each program in programs/typed says what its objects are."""

import bisect
import json
import random
import shutil
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import output_of, run

OPAQUE = "tests/programs/typed/opaque.c"


def compare(planted, answer):
    heap = json.loads(answer)["heap"]
    starts = [int(found["address"], 16) for found in heap["objects"]]
    fields = {}
    for pointer in heap["edges"] + heap["roots"]:
        fields.setdefault(pointer["to"], set()).add(pointer.get("field", "-"))
    lines = [line.split("|") for line in planted.splitlines() if "|" in line]
    assert lines
    wrong = []
    for address, type, field, label in lines:
        found = heap["objects"][bisect.bisect(starts, int(address, 16)) - 1]
        named = fields.get(found["address"], set())
        if type not in ("?", found.get("type", "-")) or field not in {"?", *named}:
            wrong.append((label, found.get("type"), named))
    assert not wrong, "\n".join(map(str, wrong))


def check(process, *flags):
    answer = output_of(process.heap_command("--format=json", *flags))
    compare(process.output_so_far(), answer)


@pytest.fixture
def structs(compiler):
    return compiler.build("typed/structs.c", OPAQUE)


@pytest.fixture
def stripped(structs, tmp_path):
    (tmp_path / "builds").mkdir()
    output_of(["objcopy", "--only-keep-debug", "--compress-debug-sections", structs,
               tmp_path / "builds/structs.debug"])
    output_of(["strip", "-o", tmp_path / "structs", structs])
    return tmp_path / "structs"


@pytest.mark.sanitized
@pytest.mark.parametrize("cc, flags", [
    ("gcc", ["-gdwarf-5"]), ("gcc", ["-gdwarf-4", "-no-pie"]), ("gcc", ["-flto"]),
    ("gcc", ["-gsplit-dwarf"]), ("clang", ["-gdwarf-5"]), ("clang", ["-gdwarf-4", "-gz"]),
    ("clang", ["-fuse-ld=lld"])])
def test_c_structs(compiler, living, cc, flags):
    check(living(program=compiler.build("typed/structs.c", OPAQUE, *flags, cc=cc), hook=None))


@pytest.mark.sanitized
@pytest.mark.parametrize("cc, flags", [
    ("g++", []), ("g++", ["-gdwarf-4", "-fdebug-types-section"]), ("clang++", [])])
def test_containers(compiler, living, cc, flags):
    check(living(program=compiler.build("typed/containers.cc", *flags, cc=cc), hook=None))


def test_the_containers_of_libcxx(compiler, living, pytestconfig):
    unpacked = Path(pytestconfig.getoption("--build")).resolve() / "libcxx"
    headers = [path for root in (unpacked, Path("/"))
               for path in sorted(root.glob("usr/lib/llvm-*/include/c++/v1"))]
    if not headers:
        pytest.skip("`make libcxx-headers` unpacks the headers of libc++")
    program = compiler.build("typed/containers.cc", "-nostdinc++", f"-isystem{headers[0]}",
                             "-nostdlib++", "-l:libc++.so.1", "-l:libc++abi.so.1", cc="clang++")
    check(living(program=program, hook=None))


def test_rust(compiler, living):
    check(living(program=compiler.build("typed/owners.rs"), hook=None))


def test_an_opaque_type_is_defined_by_a_library(compiler, living):
    library = compiler.build_library("typed/opaque.c")
    check(living(program=compiler.build("typed/structs.c", library), hook=None))


def test_dwz(compiler, living, tmp_path):
    for name in "one", "two":
        shutil.copy(compiler.build("typed/containers.cc"), tmp_path / name)
    output_of(["dwz", "-m", tmp_path / "common.debug", tmp_path / "one", tmp_path / "two"])
    check(living(program=tmp_path / "one", hook=None))


@pytest.mark.sanitized
@pytest.mark.parametrize("asked", [False, True], ids=["traced", "asked"])
def test_the_requesters_debug_files_are_enough(inquest, living, stripped, structs, tmp_path, asked):
    process = living(program=stripped, asked=asked)
    assert "Server" not in output_of(process.heap_command())
    check(process, f"--debug-dir={tmp_path}/builds")
    assert "held by server\n" in output_of(process.heap_command(f"--debug-dir={tmp_path}/builds"))
    output_of([inquest.command, "index", f"--cache={tmp_path}/cache", structs])
    check(process, f"--cache={tmp_path}/cache")


def test_a_crash_report_has_them(inquest, structs):
    outcome = run(inquest.wrap(structs, "crash", format="json", heap="yes"))
    retainers = outcome.died_of(SIGSEGV).heap.summary.retainers
    assert ("Bag", "Server.bag") in [(found.get("type"), found.path[-1].get("field"))
                                     for found in retainers]


def test_a_core_has_them(inquest, living, structs, tmp_path):
    process = living(program=structs, hook=None)
    made = run(["gcore", "-o", tmp_path / "core", process.pid])
    if made.status:
        pytest.skip(f"gcore cannot attach here: {made.stderr}")
    answer = output_of([inquest.command, "heap", "--format=json",
                        f"--core={tmp_path}/core.{process.pid}"])
    compare(process.output_so_far(), answer)


@pytest.mark.sanitized
@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev"])
def test_corrupt_dwarf_costs_only_types(compiler, living, tmp_path, section):
    program = compiler.build("typed/containers.cc")
    output_of(["strip", "-o", tmp_path / "stripped", program])
    output_of(["objcopy", f"--dump-section={section}={tmp_path}/sound", program, tmp_path / "copy"])
    (tmp_path / "builds").mkdir()
    process = living(program=tmp_path / "stripped", hook=None)
    [totals] = [line for line in output_of(process.heap_command()).splitlines() if "Heap:" in line]
    for seed in range(6):
        chance, damaged = random.Random(seed), bytearray((tmp_path / "sound").read_bytes())
        for _ in range(4 ** (seed % 3 + 1)):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        output_of(["objcopy", f"--update-section={section}={tmp_path}/damaged", program,
                   tmp_path / "builds/debug"])
        outcome = run(process.heap_command(f"--debug-dir={tmp_path}/builds"))
        assert (outcome.status, outcome.stderr) == (0, "") and totals in outcome.stdout


@pytest.mark.parametrize("library", ["libc.so.6", "libjemalloc.so.2"])
def test_a_tracked_heap_has_them(inquest, compiler, living, library):
    flags = ["-Wl,--no-as-needed", f"-l:{library}"]
    for program in (compiler.build("typed/structs.c", OPAQUE, *flags),
                    compiler.build("typed/containers.cc", *flags)):
        check(living(program=program, hook=None,
                     through=[inquest.command, "run", "--track-allocations", "--",
                              "env", "IS_TRACKED=1"]))
