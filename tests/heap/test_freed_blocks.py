"""What a crash report of a tracked process says of a use after free, or a double free."""

import re
import shutil
from signal import SIGABRT, SIGSEGV

import pytest

from harness import Report, marker, run
from harness.allocators import GLIBC, MUSL, REPLACEMENTS, each_of, every_allocator
from harness.heaps import Blocks, block_of
from harness.process import output_of
from harness.report import Frame


@pytest.fixture
def misuse(inquest, compiler):
    def crash(step, *flags, allocator=GLIBC, program=None, **options):
        program = program or allocator.build(compiler, "tracked/misuse.c", *flags)
        options = {"format": "json", "track_allocations": "yes", **options}
        return run(inquest.wrap(program, step, **options))
    return crash


def place_of(stack):
    return Frame(stack[0]).place


def assert_is_of_the_block(outcome, kind, evidence, offset=None):
    found = outcome.died_of(-outcome.status).cause.freed_block
    assert (found.kind, found.evidence, found.offset) == (kind, evidence, offset)
    assert block_of(found) == Blocks(outcome.stdout).block
    assert place_of(found.freed_at) == marker("tracked_free")
    assert place_of(found.allocated_at) == marker("tracked_allocation")
    assert found.freed_by == outcome.pid
    return found


@pytest.mark.sanitized
@every_allocator
@pytest.mark.parametrize("step, evidence, offset", [
    ("load", "loaded", 24), ("pass", "loaded", 24), ("call", "called", 40)])
def test_use_after_free(misuse, allocator, step, evidence, offset):
    assert_is_of_the_block(misuse(step, allocator=allocator), "use-after-free", evidence, offset)


@pytest.mark.parametrize("step, evidence, offset", [
    ("load", "loaded", 24), ("pass", "loaded", 24), ("call", "called", 40)])
def test_unoptimised(misuse, step, evidence, offset):
    assert_is_of_the_block(misuse(step, "-O0"), "use-after-free", evidence, offset)


@each_of(GLIBC, *REPLACEMENTS)  # no unwind table says where a function of musl begins
def test_an_argument_of_the_c_library(misuse, allocator):
    assert_is_of_the_block(misuse("measure", allocator=allocator), "use-after-free", "loaded", 32)


@each_of(GLIBC, MUSL)
def test_a_block_that_was_unmapped(misuse, allocator):
    assert_is_of_the_block(misuse("unmapped", allocator=allocator), "use-after-free", "accessed",
                           100000)


@each_of(GLIBC, *REPLACEMENTS[1:])  # jemalloc leaves the pointer to the vtable as it was
def test_a_virtual_call(misuse, compiler, allocator):
    outcome = misuse("", program=allocator.build(compiler, "tracked/virtual_call.cc"))
    found = outcome.died_of(SIGSEGV).cause.freed_block
    assert (found.kind, found.size, found.offset) == ("use-after-free", 56, None)
    assert marker("tracked_delete") in [Frame(frame).place for frame in found.freed_at]
    assert marker("tracked_new") in [Frame(frame).place for frame in found.allocated_at]


@each_of(GLIBC, MUSL)
def test_double_free(misuse, allocator):
    found = assert_is_of_the_block(misuse("twice", allocator=allocator), "double-free", "freeing")
    assert place_of(found.freed_again_at) == marker("tracked_second_free")


@each_of(GLIBC, *REPLACEMENTS[1:])  # jemalloc keeps nothing in a free block
def test_double_free_that_kills_later(misuse, allocator):
    found = assert_is_of_the_block(misuse("twice_unnoticed", allocator=allocator), "double-free",
                                   "accepted")
    assert place_of(found.freed_again_at) == marker("tracked_second_free")


@pytest.mark.parametrize("step, number", [
    ("stale_register", SIGSEGV), ("read_before_free", SIGSEGV), ("freed_by_callee", SIGSEGV),
    ("allocated_again", SIGSEGV), ("mapped_again", SIGSEGV), ("wild_index", SIGSEGV),
    ("freed_by_handler", SIGABRT), ("never_allocated", SIGABRT), ("unmapped_again", SIGSEGV)])
def test_no_accusation_without_evidence(misuse, step, number):
    assert not misuse(step).died_of(number).cause.freed_block


@each_of(*REPLACEMENTS)
def test_memory_that_the_program_mapped_over_a_block(misuse, allocator):
    assert not misuse("mapped_again", allocator=allocator).died_of(SIGSEGV).cause.freed_block


@each_of(GLIBC, MUSL)
@pytest.mark.parametrize("step", ["load", "twice"])
def test_tracking_changes_no_fingerprint(misuse, allocator, step):
    tracked, plain = (misuse(step, allocator=allocator, track_allocations=it).report
                      for it in ("yes", "no"))
    assert tracked.cause.freed_block and not plain.cause.freed_block
    assert (tracked.fingerprint, tracked.cause.kind) == (plain.fingerprint, plain.cause.kind)


@pytest.mark.parametrize("step, words", [("load", "use after free: freed"),
                                         ("twice", "double free: first freed")])
def test_text_and_names_given_later(misuse, inquest, compiler, tmp_path, step, words):
    lines = [marker(name)[1] for name in ("tracked_free", "tracked_allocation")]
    sentence = (rf"\nCause: .*\n +{words} at cancel at \S+:{lines[0]}\S*, "
                rf"allocated at place at \S+:{lines[1]}\b.*\n.* the block of 48 B at 0x")
    text = misuse(step, format="text").stderr
    assert re.search(sentence, text) and re.search(r"\nAllocated\n.* place ", text)

    program = shutil.copy(compiler.build("tracked/misuse.c"), tmp_path)
    outcome = misuse(step, program=program, symbolicate="off")
    assert not outcome.report.cause.freed_block.freed_at[0].function
    (tmp_path / "report").write_text(outcome.stderr)
    assert re.search(sentence, output_of([inquest.command, "show", tmp_path / "report"]))
    named = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
    assert place_of(Report.only_one_in(named).cause.freed_block.freed_at) == marker("tracked_free")


def test_a_small_core_leaves_the_records_out(misuse, inquest, tmp_path):
    cores = {}
    for tracks in "yes", "no":
        (tmp_path / tracks).mkdir()
        misuse("load", track_allocations=tracks, core_to=tmp_path / tracks).died_of(SIGSEGV)
        [cores[tracks]] = (tmp_path / tracks).iterdir()
    assert cores["yes"].stat().st_size < cores["no"].stat().st_size + (128 << 10)
    again = output_of([inquest.command, "core", "--format=json", cores["yes"]])
    assert not Report.only_one_in(again).cause.freed_block
