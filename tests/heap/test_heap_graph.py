"""The graph of a live process, against what the process itself says that it has allocated."""

from subprocess import PIPE

import pytest

from harness import Process, Report, machine, output_of
from harness.heaps import Blocks, block_of


def read_heap(inquest, pid, asker=()):
    return Report.only_one_in(output_of([*asker, inquest.command, "heap", "--format=json", pid]))


class Graph:
    def __init__(self, report, blocks):
        self.report, self.blocks, self.summary = report, blocks, report.heap.summary
        self.objects = set(map(block_of, report.heap.objects))

    def edges_from(self, block):
        return [(edge.offset, int(edge.to, 16)) for edge in self.report.heap.edges
                if int(edge["from"], 16) == block.address]

    def roots_of(self, block):
        return [root.name for root in self.report.heap.roots if int(root.to, 16) == block.address]

    def assert_no_freed_block_is_an_object(self):
        assert not (self.blocks["freed"] - self.blocks["live"]) & self.objects

    def assert_exact(self):
        assert not self.summary.partial, self.report.notes
        assert self.blocks["live"] | self.blocks["lost"] <= self.objects
        self.assert_no_freed_block_is_an_object()
        assert self.summary.unreachable.objects == len(self.blocks["lost"])
        assert self.summary.unreachable.bytes == sum(block.size for block in self.blocks["lost"])


@pytest.fixture(params=["traced", "asked", "unhooked"])
def graph_of(inquest, compiler, without_ptrace, request):
    def run_steps(*steps, env={}):
        argv = [compiler.build("heaps.c"), *steps, "wait"]
        argv = argv if request.param == "unhooked" else inquest.wrap(*argv)
        with Process(argv, stdin=PIPE, env=env) as process:
            process.wait_for_output()
            report = read_heap(inquest, process.children()[0] if "forked" in steps else process.pid,
                               without_ptrace if request.param == "asked" else ())
            process.child.stdin.close()
            outcome = process.finish()
        assert outcome.status == 0
        return Graph(report, Blocks(outcome.stdout))
    return run_steps


@pytest.mark.sanitized
def test_objects_and_edges(graph_of):
    graph = graph_of("graph")
    parent, twice, inner = graph.blocks.parent, graph.blocks.twice, graph.blocks.inner
    assert graph.objects == {parent, twice, inner}
    assert graph.edges_from(parent) == [(8, twice.address), (24, twice.address),
                                        (40, inner.address)]
    assert graph.edges_from(twice) == [(16, parent.address)]
    assert graph.edges_from(inner) == []
    assert [graph.roots_of(block) for block in (parent, twice, inner)] == [["the_global"], [], []]


def test_every_kind_of_free_block(graph_of):
    graph = graph_of("bins")
    graph.assert_exact()
    assert graph.objects == graph.blocks["live"]


def test_large_blocks_in_the_thread_cache(graph_of):
    """Before glibc 2.42, so high a limit is ignored."""
    graph = graph_of("bins", env={"GLIBC_TUNABLES": "glibc.malloc.tcache_max=1000000"})
    graph.assert_exact()
    assert graph.objects == graph.blocks["live"]


@pytest.mark.sanitized
def test_mapped_and_aligned_blocks(graph_of):
    graph = graph_of("mapped")
    mapped, held = graph.blocks.mapped, graph.blocks.held_by_mapped
    assert graph.objects == graph.blocks["live"] | {mapped, held}
    assert graph.edges_from(mapped) == [(2**20 - 8, held.address)]


@pytest.mark.sanitized
def test_thread_arenas_of_several_regions(graph_of):
    graph = graph_of("regions", "thread_bins")
    graph.assert_exact()
    assert graph.summary.arenas == 3
    assert len({block.address >> 26 for block in graph.blocks["live"]}) >= 4
    assert len(graph.objects - graph.blocks["live"]) == 2  # libc's table of each thread's TLS


def test_roots_of_each_kind(graph_of):
    graph = graph_of("roots")
    blocks, tid = graph.blocks, graph.blocks.holder.address
    assert graph.roots_of(blocks.on_stack) == [f"stack of thread {tid}"]
    assert graph.roots_of(blocks.in_tls) == [f"TLS of thread {tid}"]
    assert graph.roots_of(blocks.in_register) == [f"{machine.HOLDER} of thread {tid}"]
    [main_tls], [mapping] = graph.roots_of(blocks.in_main_tls), graph.roots_of(blocks.in_mapping)
    assert main_tls.startswith("TLS of thread") and mapping.startswith("anonymous mapping")


@pytest.mark.parametrize("steps", ["leaks ended_thread", "coroutine",
                                   "thread_bins coroutine ended_thread", "thread_bins forked",
                                   "undumpable mapped leaks regions"])
def test_only_what_was_lost_is_unreachable(graph_of, steps):
    graph_of(*steps.split()).assert_exact()


@pytest.mark.parametrize("step, reason", [("own_sbrk", "called sbrk"),
                                          ("blocked_break", "outgrown the program break"),
                                          ("false_header", "do not add up")])
def test_a_heap_that_cannot_be_read_whole(graph_of, step, reason):
    graph = graph_of(step)
    [note] = graph.report.notes_with("heap-partial")
    assert reason in note and not graph.report.notes_with("heap-corrupt")
    assert graph.summary.partial and not graph.summary.unreachable
    assert graph.objects <= graph.blocks["beyond"]


BUSY_PYTHON = """
import json, sys, threading
def churn():
    while True:
        json.loads(json.dumps([{"n": "x" * size} for size in range(0, 4000, 40)]))
        bytearray(300000)
hoard = [bytes(1000) for _ in range(3000)]
for _ in range(3):
    threading.Thread(target=churn, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
"""


def test_python_while_its_threads_allocate(inquest):
    with Process(inquest.wrap("/usr/bin/python3", "-c", BUSY_PYTHON), stdin=PIPE) as process:
        process.wait_for_output()
        for _ in range(3):
            report = read_heap(inquest, process.pid)
            summary = report.heap.summary
            assert not summary.partial, report.notes
            assert summary.unreachable.objects < 10
            assert any(total.size == 1048 and total.objects >= 3000 for total in summary.totals)
        process.child.stdin.close()
        assert process.finish().status == 0
