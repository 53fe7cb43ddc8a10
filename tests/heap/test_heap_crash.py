"""heap=yes: leaks, damage, limits, and heaps that cannot be read."""

import os
import re
from signal import SIGSEGV

import pytest

from harness import machine, run
from harness.heaps import Blocks, block_of
from harness.sandbox import under_filter


@pytest.fixture
def crash(inquest, compiler):
    """Runs steps of heaps.c, and returns the report and the program's own account."""
    def run_steps(*steps, incomplete=False, env=None, through=(), **options):
        argv = inquest.wrap(compiler.build("heaps.c"), *steps, "crash", format="json",
                            heap="yes", **{"deadline": "20s", **options})
        outcome = run([*through, *argv], env=env)
        report = outcome.died_of(SIGSEGV, bool(outcome.report.incomplete) if incomplete is None
                                 else incomplete)
        assert "main" in report.crashed.functions
        assert not [note for note in report.notes or [] if "ing the heap" in note.text]
        return report, Blocks(outcome.stdout)
    return run_steps


def test_leaks_are_those_that_valgrind_finds(crash, compiler):
    steps = "leaks", "ended_thread", "graph", "bins"
    report, blocks = crash(*steps)
    # valgrind's heap usually lies so low that it can take a plain number for a pointer into it.
    verdict = run(["valgrind", "--vgdb=no", "--aspace-minaddr=0x200000000",
                   compiler.build("heaps.c"), *steps]).stderr
    direct, indirect = (
        [int(figure.replace(",", ""))
         for figure in re.search(rf"{kind} lost: (\S+) bytes in (\S+) blocks", verdict).groups()]
        for kind in ("definitely", "indirectly"))
    lost = report.heap.summary.unreachable
    assert lost.objects == direct[1] + indirect[1] == len(blocks["lost"])
    assert lost.lost_count + lost.cycle_count == direct[1]
    assert lost.bytes == sum(block.size for block in blocks["lost"])
    # valgrind counts what was asked for, and the mapped block has about half a page more.
    excess = max(block.size for block in blocks["lost"]) - (2**20 - 16 - 2048)
    assert lost.bytes == direct[0] + indirect[0] + excess


def test_types_and_a_cycle_of_shared_pointers(inquest, compiler):
    argv = inquest.wrap(compiler.build("heap_types.cc"), format="json", heap="yes")
    summary = run(argv).died_of(SIGSEGV).heap.summary
    counts = {total.type: total.objects for total in summary.totals}
    assert (counts["shop::Book"], counts["shop::Partner"]) == (3, 2)
    [cycle] = summary.unreachable.cycles
    assert (cycle.type, cycle.members, summary.unreachable.objects) == ("shop::Partner", 4, 4)


def test_a_list_of_a_million(crash):
    report, _ = crash("list=1000000")
    head = report.heap.summary.retainers[0]
    assert (head.retained_objects, head.retained_bytes) == (1000000, 24000000)
    assert [step.root for step in head.path] == ["the_global"]


@pytest.mark.parametrize("size", [40, 5000], ids=["cached", "in a bin"])
def test_use_after_free(crash, size):
    report, blocks = crash(f"use_after_free={size}")
    [use] = [use for use in report.heap.summary.dangling if use.register == machine.HOLDER]
    assert (int(use.address, 16), use.offset) == (blocks.freed.address, 16)


def test_a_healthy_heap_has_nothing_to_report(crash):
    summary = crash("graph", "bins", "undumpable")[0].heap.summary
    assert (summary.dangling, summary.corruption, summary.unreachable.objects) == ([], None, 0)


@pytest.mark.sanitized
@pytest.mark.parametrize("header", [0, -1, 0x11, 0x4141414141414141, 0x1390, 0x1399, 0x1393])
@pytest.mark.parametrize("step", ["overflow", "thread_overflow", "overflow_into_top"])
def test_overwritten_size(crash, step, header):
    report, blocks = crash(f"{step}={header}", incomplete=True)
    summary = report.heap.summary
    assert block_of(summary.corruption.before) == blocks.before
    assert int(summary.corruption.chunk, 16) == sum(blocks.before) - 8
    assert summary.partial and not summary.unreachable
    [note] = report.notes_with("heap-corrupt")
    assert summary.corruption.chunk in note and hex(blocks.before.address) in note


@pytest.mark.parametrize("freed_first", [1, 10], ids=["thread cache", "fastbin"])
def test_overwritten_link(crash, freed_first):
    report, blocks = crash(f"write_after_free={freed_first}", incomplete=True)
    [note] = report.notes_with("heap-corrupt")
    assert f"after the block at {blocks.written.address:#x}" in note
    assert not report.heap.summary.unreachable


@pytest.mark.sanitized
def test_random_damage(crash):
    reports = [crash("bins", "thread_bins", f"scramble={seed}", incomplete=None)[0]
               for seed in range(1, 21)]
    assert all(report.heap or report.notes_with("heap-unknown") for report in reports)
    assert sum(bool(report.notes_with("heap-corrupt")) for report in reports) > 10


@pytest.mark.parametrize("limit, reason", [({"max_memory": "48M"}, "max-memory"),
                                           ({"deadline": "500ms"}, "time ran out")])
def test_limits(crash, limit, reason):
    report, _ = crash("list=12000000", incomplete=True, **limit)
    assert reason in report.notes_with("heap-partial")[0]
    assert report.heap.summary.partial and not report.heap.summary.unreachable


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one CPU there is no thread")
def test_a_harmless_filter_leaves_the_second_thread(crash, tmp_path):
    def threads_started(*through):
        log = tmp_path / "calls"
        crash("list=100000", through=["strace", "-f", "-o", log, "-e", "clone,clone3", *through])
        return log.read_text().count("CLONE_THREAD")

    # One more is the trial's.
    assert threads_started(*under_filter({"acct": "TRAP"})) == threads_started() + 1


@pytest.mark.parametrize("action", ["KILL_PROCESS", "KILL", "TRAP", "ERRNO(1)"])
def test_a_filter_that_forbids_threads(crash, action):
    report, _ = crash("list=100000", through=under_filter({"clone3": action}), incomplete=None)
    assert report.heap.summary.retainers[0].retained_objects == 100000


def test_a_filter_that_hides_the_cpus(inquest, compiler):
    argv = inquest.wrap(compiler.build("heaps.c"), "list=100000", "crash", format="json",
                        heap="yes", symbolicate="off", deadline="20s")
    report = run([*under_filter({"sched_getaffinity": "KILL_PROCESS"}), *argv]).died_of(SIGSEGV)
    assert report.heap.summary.retainers[0].retained_objects == 100000


def test_another_allocator(crash):
    report, _ = crash("graph", env={"LD_PRELOAD": "libjemalloc.so.2"})
    assert not report.heap and "libjemalloc" in report.notes_with("heap-unknown")[0]


def test_musl(inquest, compiler):
    program = compiler.build("runtimes/small.c", cc="musl-gcc")
    report = run(inquest.wrap(program, "crash", format="json", heap="yes")).died_of(SIGSEGV)
    assert not report.heap and "glibc" in report.notes_with("heap-unknown")[0]
