"""`inquest index` and the option `cache`."""

import json
import os
import random
import re
import shutil
import struct
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import PROGRAMS, Report, elf, marker, output_of, run
from harness.cache_entries import (HEADER, contents_of, members_of, packed_blocks, released_entry,
                                   version_1)

pytestmark = pytest.mark.sanitized

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")


class Cache:
    def __init__(self, inquest, folder):
        self.inquest, self.folder, self.directory = inquest, folder, folder / "var/cache"

    def index(self, *arguments, **how):
        return run([self.inquest.command, "index", f"--cache={self.directory}", *arguments], **how)

    def fill(self, program):
        outcome = self.index(program)
        assert (outcome.status, outcome.stderr) == (0, "")
        return self.entry_of(program)

    def entry_of(self, program):
        return self.directory / f"{elf.build_id(program)}.inquest"

    def show(self, log, *flags, cached=True):
        cache = self.directory if cached else "no"
        command = [self.inquest.command, "show", "--format=json", f"--cache={cache}", *flags, log]
        return Report.only_one_in(output_of(command))

    def log_of(self, program, count=1000):
        """A report whose frames are spread over the program's code."""
        text = re.search(r"\.text +\w+ +(\w+) \w+ (\w+)", output_of(["readelf", "-SW", program]))
        start, size = int(text[1], 16), int(text[2], 16)
        offsets = random.Random(1).sample(range(start, start + size), min(count, size))
        frames = [dict(address=hex(offset), offset=hex(offset), kind="pc", trust="cfi", image=0)
                  for offset in offsets]
        log = self.folder / "report.json"
        log.write_text(json.dumps(dict(
            inquest="1", schema=1, kind="crash", threads=[dict(tid=1, crashed=True, frames=frames)],
            signal=dict(number=11, name="SIGSEGV", code="SEGV_MAPERR"), process=dict(pid=1),
            images=[dict(path=str(program), build_id=elf.build_id(program), base="0x0")])))
        return log


@pytest.fixture
def cache(inquest, tmp_path):
    return Cache(inquest, tmp_path)


def has_inlined_lines(report):
    innermost = {frame.offset: frame for frame in reversed(report.crashed.frames)}
    return any(frame.inlined and frame.function and frame.line for frame in innermost.values())


def separate(program, *flags):
    debug_file = program.with_suffix(".debug")
    output_of(["objcopy", "--only-keep-debug", *flags, program, debug_file])
    output_of(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program])
    return debug_file


@pytest.fixture
def service(crasher, tmp_path):
    """A stripped program, with its debug file beside it."""
    program = Path(shutil.copy(crasher, tmp_path / "service"))
    separate(program, "--compress-debug-sections=zlib")
    return program


def share_by_dwz(program):
    twin = shutil.copy(program, program.with_name("twin"))
    output_of(["dwz", "-m", program.with_name("shared.debug"), program, twin])


def pack(program):
    output_of(["dwp", "-e", program])
    for path in program.parent.glob("*.dwo"):
        path.unlink()


LAYOUTS = {
    "unstripped": (["-g"], None, []),
    "zstd": (["-g"], None, ["--compress-debug-sections=zstd"]),
    "zdebug": (["-g"], None, ["--compress-debug-sections=zlib-gnu"]),
    "dwz": (["-g"], share_by_dwz, ["--compress-debug-sections=zlib"]),
    "dwo": (["-g", "-gsplit-dwarf"], None, ["--compress-debug-sections=zlib"]),
    "dwp": (["-gdwarf-4", "-gsplit-dwarf"], pack, []),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_output_is_the_same_once_the_debug_files_are_gone(cache, tmp_path, layout):
    compiler_flags, rearrange, objcopy_flags = LAYOUTS[layout]
    program = tmp_path / "shapes"
    output_of(["g++", "-O2", *compiler_flags, PROGRAMS / "shapes.cc", "-o", program], cwd=tmp_path)
    if rearrange:
        rearrange(program)
    if objcopy_flags:
        separate(program, *objcopy_flags)
    log = cache.log_of(program)
    settings = ["--demangle=yes", "--demangle=no", "--symbolicate=fast"]
    expected = [cache.show(log, flag, cached=False) for flag in settings]
    assert has_inlined_lines(expected[0]) and expected[0] != expected[1] != expected[2]

    cache.fill(program)
    assert cache.show(log) == expected[0]
    output_of(["strip", program])
    for path in tmp_path.iterdir():
        if path.suffix in (".debug", ".dwo", ".dwp"):
            path.unlink()
    assert not has_inlined_lines(cache.show(log, cached=False))
    assert [cache.show(log, flag) for flag in settings] == expected


@pytest.mark.parametrize("source, cc", [("shapes.cc", "clang++"), ("ledger.rs", None)])
def test_functions_within_namespaces(cache, compiler, source, cc):
    program = compiler.build(source, cc=cc)
    log = cache.log_of(program, 2000)
    cache.fill(program)
    expected = cache.show(log, cached=False)
    assert cache.show(log) == expected and has_inlined_lines(expected)


def test_long_sequences_and_names_that_lie_far_into_a_unit(cache, tmp_path):
    source, program = tmp_path / "long.cc", tmp_path / "long"
    parts = (f"namespace {{ struct S{i} {{ static void add(int n) {{ sink += n;\nsink++; }} }};"
             f"}}\nvoid f{i}(int n) {{ S{i}::add(n);\nsink++; }}\n" for i in range(400))
    source.write_text(f"volatile int sink; namespace outer {{ {''.join(parts)} }} int main() {{}}")
    output_of(["g++", "-g", "-O2", "-fno-ipa-icf", source, "-o", program])
    log = cache.log_of(program, 4000)
    expected = cache.show(log, cached=False)
    functions = [frame.function for frame in expected.crashed.frames]
    assert "outer::(anonymous namespace)::S390::add" in functions
    members = members_of(contents_of(cache.fill(program).read_bytes()))
    assert any(members[8][0]) and members[9][0]
    assert cache.show(log) == expected


def test_thousands_of_addresses_in_libc(cache):
    log = cache.log_of(LIBC, 4000)
    expected = cache.show(log, cached=False)
    assert has_inlined_lines(expected), "libc6-dbg is needed"
    cache.fill(LIBC)
    found = cache.show(log, "--debug-dir=/usr/lib/debug"), cache.show(log, "--debug-dir=")
    assert found[0] == expected and found[1].threads == expected.threads


def test_index_searches_the_default_debug_dir_too(inquest, tmp_path):
    index = [inquest.command, "index", f"--cache={tmp_path}", LIBC]
    assert run([*index, "--debug-dir="]).status == 1
    assert run([*index, "--debug-dir=/nonexistent"]).status == 0


def test_a_crash_reads_the_cache_and_never_writes_it(inquest, cache, service):
    entry = cache.fill(service)
    service.with_suffix(".debug").unlink()
    before = entry.stat().st_mtime_ns, cache.directory.stat().st_mtime_ns
    outcome = run(inquest.wrap(service, "null_write", format="json", cache=cache.directory))
    report = outcome.died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("null_write") and not report.notes
    assert (entry.stat().st_mtime_ns, cache.directory.stat().st_mtime_ns) == before


def test_an_entry_of_the_first_release_stands_for_the_debug_file(cache, tmp_path):
    program = tmp_path / "shapes"
    output_of(["g++", "-g", "-O2", "-fno-reorder-blocks-and-partition", PROGRAMS / "shapes.cc",
               "-o", program])
    debug_file, log = separate(program, "--compress-debug-sections=zlib"), cache.log_of(program)
    expected = cache.show(log, cached=False)
    cache.directory.mkdir(parents=True)
    cache.entry_of(program).write_bytes(released_entry(debug_file))
    assert cache.show(log) == expected and has_inlined_lines(expected)
    debug_file.unlink()
    assert cache.show(log) == expected != cache.show(log, cached=False)


def test_version_1_is_read_without_tables(cache, crasher, service):
    log = cache.log_of(service)
    expected = cache.show(log, cached=False)
    service.with_suffix(".debug").unlink()
    cache.directory.mkdir(parents=True)
    cache.entry_of(service).write_bytes(
        version_1(elf.build_id(service), {1: (crasher.read_bytes(), b"/gone"), 99: (b"new", b"")}))
    assert cache.show(log) == expected and has_inlined_lines(expected)


def test_version_2_is_as_documented_and_reproducible(cache, crasher, service, tmp_path):
    written = cache.fill(service).read_bytes()
    contents = contents_of(written)
    assert contents[:HEADER.size] == written[:HEADER.size] and HEADER.unpack_from(written)[1] == 2
    copy, path = members_of(contents)[1]
    assert path == bytes(service.with_suffix(".debug"))
    (tmp_path / "copy").write_bytes(copy)
    dump = ["readelf", "--hex-dump=.debug_info", "--hex-dump=.debug_line"]
    assert output_of([*dump, tmp_path / "copy"]) == output_of([*dump, crasher])
    assert cache.fill(service).read_bytes() == written


def test_the_tables_say_what_readelf_does(cache, crasher):
    members = members_of(contents_of(cache.fill(crasher).read_bytes()))
    main = elf.symbols(crasher)["main"]
    (branch,), (sequence,) = ([row for row in struct.iter_unpack("<5Q", members[role][0])
                               if row[1] <= main < row[2]] for role in (5, 6))
    dump = output_of(["readelf", "--debug-dump=info,decodedline", "--wide", crasher])
    assert re.search(rf"Compilation Unit @ offset (0x)?{branch[0]:x}:", dump)
    assert re.search(rf"<1><{branch[3]:x}>.*subprogram.*\n(.*\n)?.*DW_AT_name.*: main\n", dump)
    assert sequence[0] == branch[0] and re.search(rf" - +{sequence[2]:#x}\b", dump)


@pytest.mark.parametrize("role", [5, 6])
def test_a_lookup_reads_only_what_the_tables_list(cache, crasher, role):
    log, entry = cache.log_of(crasher), cache.fill(crasher)
    assert has_inlined_lines(cache.show(log))
    members = members_of(contents_of(entry.read_bytes()))
    del members[7]  # it takes the writable blocks of version 2
    units = (row[0] for row in struct.iter_unpack("<5Q", members[role][0]))
    members[role] = b"".join(struct.pack("<5Q", unit, 0, 0, 0, 0) for unit in units), b""
    entry.write_bytes(version_1(elf.build_id(crasher), members))
    assert not has_inlined_lines(cache.show(log))


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:]


def with_first_block(data, choose_row):
    rows = packed_blocks(data)
    return data.replace(struct.pack("<QII", *rows[0]), struct.pack("<QII", *choose_row(rows)))


@pytest.mark.parametrize("damage, why", [
    (lambda data: b"", "it is truncated"),
    (lambda data: data[:100], "it is truncated"),
    (lambda data: data[:-1], "it is truncated"),
    (lambda data: data + b"\0", "it is corrupt"),
    (lambda data: b"#!/bin/sh\n", "it is not a cache entry"),
    (lambda data: flipped(data, 9), "it is of a version that this release cannot read"),
    (lambda data: flipped(data, 24), "it is corrupt"),
    (lambda data: flipped(data, 32), "it is from another build"),
    (lambda data: data.replace(b"null_write", b"full_write"), "it is corrupt"),
    (lambda data: flipped(data, len(data) - 1), "it is corrupt"),
    (lambda data: flipped(data, HEADER.size), "it is corrupt"),
    (lambda data: flipped(data, HEADER.size + 8), "it is corrupt"),
    (lambda data: flipped(data, packed_blocks(data)[1][0] + 200), "it is corrupt"),
    (lambda data: with_first_block(data, lambda rows: rows[1]), "it is corrupt"),
    (lambda data: with_first_block(data, lambda rows: (0, 0, 0)), "it is corrupt"),
    (lambda data: with_first_block(data, lambda rows: (*rows[0][:2], 0)), "it is corrupt"),
    (lambda data: with_first_block(data, lambda rows: (0, 2**32 - 1, 0)), "it is corrupt"),
])
def test_a_bad_entry_is_ignored_with_a_note(cache, service, damage, why):
    log, entry = cache.log_of(service), cache.fill(service)
    entry.write_bytes(damage(entry.read_bytes()))
    report = cache.show(log)
    assert report.notes_with("cache-ignored") == [f"{entry} was not used: {why}"]
    assert report.threads == cache.show(log, cached=False).threads


def test_damage_that_is_met_halfway_through_the_lookup(cache):
    log, entry = cache.log_of(LIBC), cache.fill(LIBC)
    data = entry.read_bytes()
    start, end = (packed_blocks(data)[index][0] for index in (64, 128))
    entry.write_bytes(data[:start] + bytes(end - start) + data[end:])
    assert not cache.show(log, "--symbolicate=fast").notes_with("cache-ignored")
    report = cache.show(log)
    assert report.notes_with("cache-ignored") == [f"{entry} was not used: it is corrupt"]
    assert report.threads == cache.show(log, cached=False).threads and not report.incomplete


def test_damage_to_version_1_is_noticed(cache, crasher):
    log, entry = cache.log_of(crasher), cache.fill(crasher)
    sound = version_1(elf.build_id(crasher), {1: (crasher.read_bytes(), b"/gone")})
    entry.write_bytes(sound.replace(b"null_write", b"full_write"))
    assert cache.show(log).notes_with("cache-ignored") == [f"{entry} was not used: it is corrupt"]


def test_a_table_that_leads_to_a_write_in_the_plain_part(cache):
    log, entry = cache.log_of(LIBC, 20), cache.fill(LIBC)
    entry.write_bytes(version_1(elf.build_id(LIBC), members_of(contents_of(entry.read_bytes()))))
    report = cache.show(log)
    assert report.notes_with("cache-ignored") == [f"{entry} was not used: it is corrupt"]
    assert report.threads == cache.show(log, cached=False).threads


def test_variables_come_from_two_entries_at_once(inquest, cache, tmp_path):
    sources = PROGRAMS / "thread_locals"
    app, library = tmp_path / "app", tmp_path / "one.so"
    output_of(["gcc", "-g", "-shared", "-fPIC", sources / "library.c", "-o", library])
    output_of(["gcc", "-g", "-pthread", sources / "host.c", "-o", app])
    shutil.copy(library, tmp_path / "two.so")
    for path in app, library, tmp_path / "two.so":
        cache.fill(path)
        output_of(["strip", path])
    argv = inquest.wrap(app, "./one.so", "5", "./two.so", "7", format="json", variables="all",
                        cache=cache.directory)
    crashed = run(argv, cwd=tmp_path).died_of(SIGSEGV).crashed
    assert crashed.frame("count").value_of["own"] == "7"
    assert crashed.frame("visit").value_of["aligned"] == '"h"'


def test_an_entry_from_a_poorer_file_is_stale(cache, crasher, tmp_path):
    poorer = tmp_path / "poorer"
    output_of(["objcopy", "--strip-all", "--keep-section=.debug_*", crasher, poorer])
    log, entry = cache.log_of(crasher), cache.fill(poorer)
    report = cache.show(log)
    assert report.notes_with("cache-ignored") == [
        f"{entry} was not used: it is stale, since {crasher} holds more"]
    assert report.threads == cache.show(log, cached=False).threads
    cache.fill(crasher)
    assert not cache.show(log).notes_with("cache-ignored")


def test_a_missing_cache_gets_a_note_and_a_missing_entry_none(cache, service):
    log = cache.log_of(service)
    assert cache.show(log).notes_with("cache-ignored") == [
        f"the cache {cache.directory} is not a directory that can be read"]
    cache.directory.mkdir(parents=True)
    assert cache.show(log) == cache.show(log, cached=False)


def test_any_user_can_read_what_a_strict_umask_made(cache, service):
    assert cache.index(service, umask=0o077).status == 0
    made = cache.directory.parent, cache.directory, cache.entry_of(service)
    assert [path.stat().st_mode & 0o777 for path in made] == [0o755, 0o755, 0o644]


def test_index_names_each_problem_and_carries_on(cache, compiler, crasher, tmp_path):
    bare, fifo, cut = tmp_path / "bare", tmp_path / "fifo", tmp_path / "cut"
    output_of(["strip", "-o", bare, crasher])
    os.mkfifo(fifo)
    cut.write_bytes(crasher.read_bytes()[:5000])
    problems = {
        tmp_path / "absent": "No such file", tmp_path: "it is a directory",
        fifo: "it is not a regular file", cut: "it is truncated",
        PROGRAMS / "plugin.c": "it is not a 64-bit little-endian ELF file",
        compiler.build_library("plugin.c", "-Wl,--build-id=none"): "it has no build ID",
        bare: "it has no debug info",
    }
    outcome = cache.index(*problems, crasher)
    assert (outcome.status, outcome.stdout) == (1, f"{crasher} -> {cache.entry_of(crasher)}\n")
    for line, (path, problem) in zip(outcome.stderr.splitlines(), problems.items(), strict=True):
        assert line.startswith(f"inquest: cannot index {path}: {problem}")
    assert list(cache.directory.iterdir()) == [cache.entry_of(crasher)]


def test_a_failed_write_keeps_the_old_entry(inquest, cache, service):
    entry = cache.fill(service)
    before = entry.read_bytes()
    outcome = run(["prlimit", "--fsize=9000", inquest.command, "index", "--cache", cache.directory,
                   service])
    assert outcome.status == 1 and "cannot write its entry: File too large" in outcome.stderr
    assert list(cache.directory.iterdir()) == [entry] and entry.read_bytes() == before


def test_a_cache_that_cannot_be_written(cache, crasher):
    cache.directory.parent.touch()
    outcome = cache.index(crasher)
    assert outcome.status == 1
    assert f"cannot write to the cache {cache.directory}: Not a directory" in outcome.stderr


def test_the_cache_and_debug_dir_may_come_from_the_environment(inquest, cache, service, tmp_path):
    outcome = run([inquest.command, "index", service])
    assert outcome.status == 2 and "give --cache=DIR, or set cache=DIR in INQUEST" in outcome.stderr

    (tmp_path / "debug").mkdir()
    shutil.move(service.with_suffix(".debug"), tmp_path / "debug")
    options = "format=json, cache=var/cache, debug-dir=debug"
    output_of([inquest.command, "index", service], env={"INQUEST": options}, cwd=tmp_path)
    assert cache.entry_of(service).exists()
