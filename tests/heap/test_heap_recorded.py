"""The heap under --track-allocations, and which allocator a process is taken to use."""

import os
import re
from signal import SIGSEGV, SIGUSR1
from subprocess import PIPE, STDOUT

import pytest

from cores.test_reading_cores import dump_core  # noqa: F401
from dump.test_memory_alarm import end, reports_in, tell
from harness import Process, Report, run
from harness.allocators import GLIBC, MUSL, REPLACEMENTS, each_of, every_allocator
from harness.heaps import Blocks, block_of
from harness.living import hooked_ways
from harness.process import output_of
from harness.servers import Redis

FLAG = "inquest run --track-allocations"


@pytest.fixture
def planted(living, compiler):
    def start(*steps, allocator=GLIBC, **options):
        return living(*steps, "wait", program=allocator.build(compiler, "tracked/planted.c"),
                      **{"track_allocations": "yes", **options})
    return start


def report_on(process):
    return Report.only_one_in(output_of(process.heap_command("--format=json")))


def refusal_of(process):
    outcome = run(process.heap_command())
    assert (outcome.status, outcome.stdout) == (1, "")
    return outcome.stderr


def unreachable_in(heap):
    edges = {}
    for edge in heap.edges:
        edges.setdefault(edge["from"], []).append(edge.to)
    reached, pending = set(), [root.to for root in heap.roots]
    while pending:
        if (address := pending.pop()) not in reached:
            reached.add(address)
            pending += edges.get(address, [])
    return {block_of(it) for it in heap.objects if it.address not in reached}


def assert_totals_are_of(lost, summary):
    assert not summary.partial
    assert summary.unreachable.objects == len(lost)
    assert summary.unreachable.bytes == sum(block.size for block in lost)


@pytest.mark.sanitized
@hooked_ways
@every_allocator
def test_exactly_the_planted_leaks_are_lost(planted, allocator, way):
    process = planted("hide", "leak", allocator=allocator, **way)
    blocks, heap = Blocks(process.output_so_far()), report_on(process).heap
    assert allocator.name in heap.summary.allocator
    assert blocks["kept"] <= set(map(block_of, heap.objects))
    assert unreachable_in(heap) == blocks["lost"]
    assert_totals_are_of(blocks["lost"], heap.summary)
    assert heap.summary.unreachable.cycle_count == 1


@every_allocator
def test_what_is_lost_is_what_leak_sanitizer_finds(planted, compiler, allocator):
    verdict = run([compiler.build("tracked/planted.c", "-fsanitize=leak"), "leak"],
                  stderr=STDOUT).stdout
    size, count = map(int, re.search(r"(\d+) byte\(s\) leaked in (\d+) alloc", verdict).groups())
    lost = report_on(planted("leak", allocator=allocator)).heap.summary.unreachable
    assert (lost.objects, lost.bytes) == (count, size - 1)  # it counts an empty block as a byte


@every_allocator
def test_in_a_crash_and_from_its_core(inquest, compiler, dump_core, allocator):  # noqa: F811
    program = allocator.build(compiler, "tracked/planted.c")
    outcome, core = dump_core(inquest.wrap(
        program, "leak", "crash", format="json", heap="yes", track_allocations="yes"))
    lost = Blocks(outcome.stdout)["lost"]
    assert_totals_are_of(lost, outcome.died_of(SIGSEGV).heap.summary)
    from_core = output_of([inquest.command, "heap", "--format=json", f"--core={core}"])
    core.unlink()
    assert unreachable_in(Report.only_one_in(from_core).heap) == lost


def test_in_a_memory_alarm(inquest, compiler, tmp_path):
    argv = inquest.wrap(compiler.build("dump/grower.c", "-pthread"), memory_alarm="24M",
                        json_to=tmp_path / "log", track_allocations="yes")
    with Process(argv, env=REPLACEMENTS[0].env, stdin=PIPE) as process:
        tell(process, "grow 30")
        [report] = reports_in(tmp_path / "log")
        end(process)
    assert "jemalloc" in report.heap.summary.allocator and report.heap.summary.bytes > 16 << 20


@each_of(GLIBC, REPLACEMENTS[0])
def test_python_loses_nothing_that_its_arenas_hold(living, allocator):
    script = ("import sys\nheld = [bytes(1000) for _ in range(20000)]\n"
              "boxes = [(bytearray(3000),) for _ in range(5000)]\n"
              "print('ready', flush=True)\nsys.stdin.read()")
    process = living("-c", script, program="/usr/bin/python3", user={"env": allocator.env},
                     track_allocations="yes")
    heap = report_on(process).heap
    assert sum(it.size == 3001 for it in heap.objects) == 5000
    assert not heap.summary.partial
    assert not [block for block in unreachable_in(heap) if block.size in (1033, 3001)]


def test_a_block_with_no_record_still_holds(planted):
    process = planted("leak", "unrecorded")
    assert unreachable_in(report_on(process).heap) == Blocks(process.output_so_far())["lost"]


def test_what_a_hook_of_the_allocator_holds_is_not_lost(planted):
    process = planted("leak", "hook", allocator=REPLACEMENTS[2])
    assert unreachable_in(report_on(process).heap) == Blocks(process.output_so_far())["lost"]


@hooked_ways
def test_a_heap_is_called_corrupt_only_if_no_thread_can_be_changing_it(planted, way):
    process = planted("spin", "spoil", **way)
    assert report_on(process).notes_with("heap-corrupt")
    os.kill(process.pid, SIGUSR1)
    report = report_on(process)
    assert not report.notes_with("heap-corrupt") and not report.heap.summary.corruption
    assert "may have been changing" in report.notes_with("heap-partial")[0]


def test_a_bypass_makes_the_answers_partial(planted, compiler):
    library = compiler.build_library("tracked/bypass.c")
    report = report_on(planted("leak", f"open={library}"))
    assert report.heap.summary.partial and not report.heap.summary.unreachable
    assert f"{library} calls the allocator past" in report.notes_with("heap-partial")[0]


def test_dropped_records_make_the_answers_partial(planted):
    text = output_of(planted("starve").heap_command())
    assert "ran out of room" in text and "Unreachable: unknown" in text


def test_an_unloaded_library_is_not_named_from_its_successor(planted, compiler):
    gone, present = (
        compiler.build_library("tracked/leaky_plugin.c", f"-DNAME={name}", f"-DSIZE={size}")
        for name, size in [("first_leak", 1111), ("later_leak", 2222)])
    objects = report_on(planted(f"visit={gone}", f"open={present}")).heap.objects
    [first], [later] = ([it for it in objects if it.size == size] for size in (1111, 2222))
    assert later.allocated_at[0].function == "later_leak" and not first.allocated_at


@each_of(*REPLACEMENTS, MUSL)
def test_the_refusal_names_the_flag(planted, allocator):
    refusal = refusal_of(planted("leak", allocator=allocator, track_allocations="no"))
    provider = "libc.so" if allocator is MUSL else f"lib{allocator.name}"
    assert re.search(f"malloc comes from \\S*{provider}.*{FLAG}", refusal)


@pytest.mark.parametrize("tracks", ["no", "yes"])
@pytest.mark.parametrize("step", ["open=libmimalloc.so", "apart=libm.so.6", "prefixed"])
def test_a_malloc_that_is_not_called_does_not_count(planted, compiler, step, tracks):
    if step == "prefixed":
        step = f"open={compiler.build_library('tracked/own_malloc.c', '-DPREFIXED')}"
    process = planted(step, "leak", track_allocations=tracks)
    heap = report_on(process).heap
    assert heap.summary.allocator.startswith("glibc")
    assert ({block.address for block in Blocks(process.output_so_far())["lost"]}
            <= {block_of(it).address for it in heap.objects})


@pytest.mark.parametrize("tracks", ["no", "yes"])
@pytest.mark.parametrize("source, flags, reason", [
    ("own_malloc.c", ["-fno-builtin"], "the executable defines malloc"),
    ("planted.c", ["-static"], "linked statically"),
])
def test_no_flag_is_named_where_it_cannot_help(living, compiler, source, flags, reason, tracks):
    program = compiler.build(f"tracked/{source}", *flags)
    refusal = refusal_of(living("wait", program=program, track_allocations=tracks))
    assert reason in refusal and "--track-allocations" not in refusal


@pytest.mark.parametrize("sanitizer", ["address", "leak"])
def test_a_sanitizer_is_refused(living, compiler, sanitizer):
    process = living("wait", program=compiler.build("tracked/planted.c", f"-fsanitize={sanitizer}"),
                     track_allocations="yes")
    assert "a sanitizer's cannot be read" in refusal_of(process)


def test_an_allocator_before_the_recorder_is_refused(inquest, living, compiler):
    libraries = f"libjemalloc.so.2:{inquest.prefix}/lib/libinquest-allocations.so:{inquest.hook}"
    process = living(f"LD_PRELOAD={libraries}", compiler.build("tracked/planted.c"), "wait",
                     program="/usr/bin/env")
    assert re.search("libjemalloc.*loaded before the recorder", refusal_of(process))


class TrackedRedis(Redis):
    def prepare(self):
        return self.host.inquest.wrap(*super().prepare(), track_allocations="yes")


def reached_from_query_buffers(heap, avoiding):
    """The sizes of the objects that they lead to. Redis allocates one through two wrappers."""
    edges = [edge for edge in heap.edges if edge.to != avoiding]
    reached = {it.address for it in heap.objects
               if "readQueryFromClient" in (frame.function for frame in it.allocated_at[:3])}
    while more := {edge.to for edge in edges if edge["from"] in reached} - reached:
        reached |= more
    return [it.size for it in heap.objects if it.address in reached]


def test_redis_is_explained(stock):
    keys, size = 5000, 1000
    server = stock(TrackedRedis, hooked=False)
    assert server.ask("DEBUG", "POPULATE", keys, "key", size) == "OK\n"
    used = int(re.search(r"used_memory:(\d+)", server.ask("INFO", "memory"))[1])
    report = Report.only_one_in(
        server.host.output_of(server.host.inquest.command, "heap", "--format=json", server.pid))
    summary = report.heap.summary
    assert "jemalloc" in summary.allocator and not summary.partial, report.notes
    # Redis counts neither what its libraries allocate nor its Lua interpreter.
    assert used * 0.98 < summary.bytes < used + (512 << 10)
    assert summary.totals[0].size == 1024 and keys <= summary.totals[0].objects < keys + 10
    databases = summary.retainers[0]
    assert databases.path[0].root == "server"
    # Redis 8 keeps a buffer for queries, whose unused part is what a freed hash table left there.
    shared = reached_from_query_buffers(report.heap, databases.address)
    assert len(shared) < keys and databases.retained_bytes + sum(shared) > keys * 1024
    # An entry, a key, an object and its value.
    assert databases.retained_objects + len(shared) >= 4 * keys
    assert summary.unreachable.objects == 0
