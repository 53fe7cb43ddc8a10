"""`inquest heap`, and the heap's summary as text and as a drawing."""

import json
import os
import pty
import re
import signal
from xml.etree import ElementTree

import pytest

from harness import Process, Report, machine, run, wait_until
from harness.living import WAYS, every_way, hooked_ways
from harness.process import output_of
from harness.sandbox import under_filter
from dump.test_dump_access import AS_NOBODY, STRANGER_WHO_MAY_SIGNAL, needs_root

FORMATS = ["text", "json", "dot"]
ODD_NAME = 'a"];b->c[x:"\\N&lt;\033[31m/home/alice/é'
IDLE = """
#include <stdlib.h>
#include <unistd.h>
int main(void) { write(1, "ready\\n", 6); return read(0, malloc(1), 1); }
"""


@pytest.fixture(params=["traced", "asked"])
def hoarder(living, compiler, request):
    def start(*steps, program=None, **options):
        # With no types in the DWARF, which test_heap_types.py is about.
        return living(*steps, program=program or compiler.build("hoarder.cc", "-g1"),
                      **WAYS[request.param], **options)
    return start


def command(process, *flags):
    return process.heap_command(*flags)


def heap(process, *flags, **arguments):
    outcome = run(command(process, *flags), **arguments)
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout


def refusal(process, *flags, through=(), **arguments):
    outcome = run([*through, *command(process, *flags)], **arguments)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert outcome.stderr.startswith(f"inquest: cannot examine the heap of process {process.pid}: ")
    return outcome.stderr


def graph(process, *flags):
    return json.loads(heap(process, "--format=json", *flags))["heap"]


def address_of(process, type_name):
    [address] = [it["address"] for it in graph(process)["objects"] if it.get("type") == type_name]
    return address


def assert_ends_well(process):
    process.child.stdin.close()
    assert process.finish().status == 0


def drawn(dot, tmp_path):
    """As Graphviz sees it: each node's lines of text, and the edges between first lines."""
    (tmp_path / "heap.dot").write_text(dot)
    outcome = run(["dot", "-Tsvg", tmp_path / "heap.dot"])
    assert outcome.status == 0 and "Warning" not in outcome.stderr
    groups = [(group.get("class"), group.findtext("{*}title"),
               [line.text for line in group.findall("{*}text")])
              for group in ElementTree.fromstring(outcome.stdout).findall(".//{*}g")]
    nodes = {name: lines for kind, name, lines in groups if kind == "node"}
    edges = [(*(nodes[end][0] for end in name.split("->")), lines[0].strip())
             for kind, name, lines in groups if kind == "edge"]
    return list(nodes.values()), edges


@pytest.mark.sanitized
def test_text_has_the_summary(hoarder):
    process = hoarder()
    text = heap(process)
    assert text.startswith(f"*** inquest: hoarder (pid {process.pid}) heap ***\nHeap: ")
    assert re.search(r"^ +102 KiB +1000  of 104 bytes$", text, re.MULTILINE)
    assert re.search(r" 2002  0x\w+ \(72 B\) Shelf\n +held by shelf\n", text)
    assert re.search(r"nothing else holds.*\n +80 B +2  0x.* make_shared<Partner>", text)
    assert "Thread" not in text and "Note" not in text and "\033" not in text
    assert_ends_well(process)


def test_containers_do_not_crowd_the_retainers(hoarder):
    retainers = graph(hoarder())["summary"]["retainers"]
    sizes = [it.get("size") for it in retainers if it.get("type") != "Shelf"]
    assert sizes.count(2008) == 1 and sizes.count(72) <= 1 and sizes.count(104) <= 1
    assert {"shelf", "items", "chain"} <= {it["path"][0]["root"] for it in retainers if it["path"]}


def test_json_is_a_report_with_the_whole_graph(hoarder):
    process = hoarder()
    line = heap(process, "--format", " JSON")
    assert line.count("\n") == 1 and Report.only_one_in(line).threads_in("main")
    whole = json.loads(line)["heap"]
    assert len(whole["objects"]) == whole["summary"]["objects"]
    assert len(whole["edges"]) + len(whole["roots"]) == whole["summary"]["pointers"]
    shelf, leaf = address_of(process, "Shelf"), address_of(process, "Leaf")
    assert {"name": "shelf", "offset": 0, "to": shelf} in whole["roots"]
    assert [(it["from"], it["offset"]) for it in whole["edges"] if it["to"] == leaf] == [
        (shelf, 8), (shelf, 16)]


@pytest.mark.sanitized
def test_drawing_is_small_and_has_paths_and_cycles(hoarder, tmp_path):
    nodes, edges = drawn(heap(hoarder(), "--format=dot"), tmp_path)
    assert len(nodes) < 25 and ("shelf", "Shelf", "+0") in edges
    assert len([edge for edge in edges if "Partner" in edge[0] and "Partner" in edge[1]]) == 4


@pytest.mark.sanitized
def test_holders(hoarder, tmp_path):
    process = hoarder()
    shelf, leaf = address_of(process, "Shelf"), address_of(process, "Leaf")
    for spelling in leaf, leaf[2:], f" {leaf.upper()}\r\n", hex(int(leaf, 16) + 100):
        text = heap(process, f"--holders={spelling}")
        assert (f"Object {leaf} (2.9 KiB) Leaf\n"
                f"  held by {shelf}+8 (72 B) Shelf\n  held by shelf\n") in text
        assert f"Every path to it goes through {shelf} (72 B) Shelf.\n" in text
        assert f"Pointers to it: 2\n  {shelf}+8 (72 B) Shelf\n  {shelf}+16 (72 B) Shelf\n" in text
    assert graph(process, "--holders", leaf)["summary"]["holders"]["dominator"]["address"] == shelf
    _, edges = drawn(heap(process, "--format=dot", "--holders", leaf), tmp_path)
    assert sorted(edges) == [("Shelf", "Leaf", "+16"), ("Shelf", "Leaf", "+8"),
                             ("shelf", "Shelf", "+0")]
    assert "in no object" in refusal(process, "--holders=10")


def test_long_path_loses_its_middle(hoarder, tmp_path):
    process = hoarder()
    whole = graph(process)
    following = {it["from"]: it["to"] for it in whole["edges"] if it["offset"] == 0}
    [link] = [it["to"] for it in whole["roots"] if it["name"] == "chain"]
    for _ in range(99):
        link = following[link]
    text = heap(process, "--holders", link)
    assert text.count("held by") == 12 and "... 88 more objects\n" in text
    _, edges = drawn(heap(process, "--format=dot", "--holders", link), tmp_path)
    assert sorted(label for *_, label in edges) == ["+0"] * 12 + ["88 pointers"]


def test_holders_of_a_leak(hoarder):
    process = hoarder()
    [cycle] = graph(process)["summary"]["unreachable"]["cycles"]
    assert "It is unreachable" in heap(process, "--holders", cycle["address"])


@pytest.mark.parametrize("flag", ["--format=xml", "--holders=0", "--holders=shelf", "--holders=-1",
                                  "--holders=0x" + "f" * 17, "--holders=", "--thread=main"])
def test_bad_usage(inquest, flag):
    outcome = run([inquest.command, "heap", flag, os.getpid()])
    assert (outcome.status, outcome.stdout) == (2, "") and "inquest heap --help" in outcome.stderr


@pytest.mark.parametrize("form", FORMATS)
def test_no_contents_are_shown(hoarder, form):
    process = hoarder(memory="yes")
    for flags in [], ["--holders", address_of(process, "Leaf")]:
        output = heap(process, f"--format={form}", *flags)
        assert "Shelf" in output
        for secret in b"sword", b"QQQQ":
            assert not re.search(f"{secret.decode()}|{secret.hex()}|{secret[::-1].hex()}", output)


def test_names_stay_text(hoarder, compiler, tmp_path):
    output_of(["objcopy", f"--redefine-sym=oddly_named={ODD_NAME}",
               compiler.build("hoarder.cc"), tmp_path / "odd"])
    shown = ODD_NAME.replace("\033", "\\x1b")
    process = hoarder(program=tmp_path / "odd")
    assert f"held by {shown}\n" in heap(process)
    assert [shown] in drawn(heap(process, "--format=dot"), tmp_path)[0]
    for form in FORMATS:
        output = heap(process, f"--format={form}", "--sanitize=yes")
        assert "/home/<user>/é" in output and "alice" not in output and "\033" not in output


def test_prefix_and_colour(hoarder):
    text = heap(hoarder(), "--prefix=app|", "--color=yes")
    assert all(line.startswith("app|") for line in text.splitlines())
    assert "\033[0;1;36mShelf\033[0m" in text


def test_lasting_damage_is_reported_in_the_end(hoarder):
    assert re.search(r"^Note: .*(corrupt|chunk)", heap(hoarder("overrun")), re.MULTILINE)


@pytest.mark.parametrize("form", FORMATS)
def test_progress_is_shown_on_a_terminal_and_taken_back(hoarder, form):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs):
        outcome = run(command(hoarder(), f"--format={form}"), stderr=theirs)
        shown = b""
        while not shown.endswith(b"\r\033[K"):
            shown += terminal.read(4096)
    assert b"\rworking out what holds what" in shown and b"\n" not in shown
    assert outcome.status == 0 and "working out" not in outcome.stdout


@pytest.mark.parametrize("form", ["text", "json"])
def test_killing_the_command_frees_the_process(hoarder, form):
    process = hoarder("many")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs):
        with Process(command(process, f"--format={form}", "--deadline=none"),
                     stderr=theirs) as asker:
            if form == "json":
                asker.wait_for_output('"objects":[')
            else:
                terminal.read(1)
            asker.send(signal.SIGKILL)
            assert asker.finish().status == -signal.SIGKILL
    os.write(process.child.stdin.fileno(), b"\n")
    process.wait_for_output("alive\n")
    wait_until(lambda: all(process.status("State", child) == "Z" for child in process.children()))
    process.dump("--symbolicate=off")  # whose signal has the hook reap it
    wait_until(lambda: not process.children())
    assert_ends_well(process)


def test_full_disk_is_an_error(hoarder):
    with open("/dev/full", "w") as full:
        outcome = run(command(hoarder(), "--format=json"), stdout=full)
    assert outcome.status == 1 and "No space left" in outcome.stderr


@pytest.mark.parametrize("records, status, shown", [
    ([b'd{"a":"\xc3', b'd\xa9"}\n', b"z"], 0, '{"a":"é"}\n'),
    ([b'd{"a":"\033[2J"}\n', b"z"], 1, '{"a":"'),
    ([b'd{"a":"\xc2', b'd\x9b2J"}\n', b"z"], 1, '{"a":"'),
    ([b'd{"a":1}\033', b"z"], 1, '{"a":1}'),
], ids=["split-character", "escape", "split-control", "at-the-end"])
def test_only_text_is_passed_on(living, tmp_path, records, status, shown):
    stand_in = tmp_path / "backtracer"
    stand_in.write_text("#!/usr/bin/python3\nimport os, socket\n"
                        "server = socket.socket(fileno=4)\nserver.setblocking(True)\n"
                        "output = socket.recv_fds(server, 4096, 8)[1][0]\n"
                        f"for record in {records}: os.write(output, record)\n")
    stand_in.chmod(0o755)
    outcome = run(command(living(backtracer=stand_in, asked=True), "--format=json"))
    assert (outcome.status, outcome.stdout) == (status, shown)


def test_process_without_the_hook(living, compiler):
    process = living(program=compiler.build("hoarder.cc"), hook=None)
    assert re.search(r" 2002  0x\w+ \(72 B\) Shelf\n +held by shelf\n", heap(process))
    assert_ends_well(process)


def test_stopped_process_stays_stopped(living, compiler):
    process = living(program=compiler.build("hoarder.cc"))
    process.send(signal.SIGSTOP)
    process.wait_for_states("T")
    assert "held by shelf\n" in heap(process)
    process.wait_for_states("T")
    process.send(signal.SIGCONT)
    assert_ends_well(process)


@every_way
def test_it_takes_the_ids_that_dump_takes(inquest, living, way):
    process = living("deadlock", **way)
    for pid in f" {process.pid}\r\n", f"+0{process.pid}", process.tids()[-1], "0", "1x", 2**31 - 1:
        dumped, examined = (run([*process.asker, inquest.command, verb, pid])
                            for verb in ("dump", "heap"))
        assert (examined.status, "Heap: " in examined.stdout) == (dumped.status, not dumped.status)


@pytest.mark.parametrize("cc, flags, reason", [
    ("gcc", ["-static"], "linked statically"),
    ("gcc", ["-static-pie"], "linked statically"),
    ("musl-gcc", ["-static"], "linked statically"),
    ("musl-gcc", [], "only glibc's is understood"),
])
def test_unknown_allocator_is_refused(living, tmp_path, cc, flags, reason):
    (tmp_path / "idle.c").write_text(IDLE)
    output_of([cc, *flags, "-o", "idle", "idle.c"], cwd=tmp_path)
    process = living(program=tmp_path / "idle", hook=None)
    assert process.dump().threads and reason in refusal(process)
    assert_ends_well(process)


@every_way
def test_json_obeys_the_flags_for_stacks(living, way):
    process = living("deadlock", **way)
    flags = ["--limit=2", "--top=1", "--symbolicate=off", "--registers=all", "--images=all",
             "--unwind=precise", "--preset=friendly"]
    plain, chosen = (json.loads(heap(process, "--format=json", *it)) for it in ([], flags))
    dumped = json.loads(output_of(process.dump_command("--format=json", *flags)))
    assert chosen["images"] == dumped["images"] != plain["images"]
    assert len(chosen["threads"]) == len(plain["threads"]) > 1
    for ours, usual, theirs in zip(*(it["threads"] for it in (chosen, plain, dumped))):
        assert ours["frames"][1:] == theirs["frames"][1:] != usual["frames"][1:]
        assert ours["registers"]


@hooked_ways
def test_thread_that_is_left_asleep(living, way):
    process = living("receiver", **way)
    report = Report.only_one_in(heap(process, "--format=json"))
    assert not report.incomplete and report.notes_with("thread-asleep")
    sizes = {it.size: it.address for it in report.heap.objects}
    assert 568 not in sizes and not report.heap.summary.unreachable.objects
    assert f"stack of thread {process.tids()[1]}" in [
        root.name for root in report.heap.roots if root.to == sizes[792]]
    process.end_unharmed()


def test_thread_that_wakes_while_the_heap_is_read(living):
    process = living("fill_heap", "napper", rests=False, through=under_filter({"acct": "TRAP"}))
    text = heap(process)
    assert "may have changed" in text and "Unreachable: unknown" in text
    process.end_unharmed()


def test_process_that_cannot_be_reached_or_will_not_be(living):
    for process, message in ((living(hook=None, asked=True), "runs without the hook"),
                             (living(dump="no"), "dump=no")):
        before = process.wakeups()
        assert message in refusal(process) and process.wakeups() == before
        process.end_unharmed()


@needs_root
def test_only_root_and_its_own_user_are_answered(living, public_inquest):
    process = living("deadlock", hook=public_inquest, user=AS_NOBODY)
    assert "Heap: " in heap(process) and "Heap: " in heap(process, **AS_NOBODY)
    assert "only root and its own user" in refusal(process, through=STRANGER_WHO_MAY_SIGNAL)
    undumpable = living("undumpable", hook=public_inquest, user=AS_NOBODY)
    assert "not dumpable" in refusal(undumpable, **AS_NOBODY)


@pytest.mark.sanitized
def test_crash_report_and_show(inquest, compiler, tmp_path):
    saved = tmp_path / "report.json"
    outcome = run(inquest.wrap(compiler.build("hoarder.cc"), "use_after_free", heap="yes",
                               json_to=saved))
    assert outcome.status == -signal.SIGSEGV
    section = re.compile(r"^Heap: .*?^Images", re.MULTILINE | re.DOTALL)
    answers = section.search(outcome.stderr)
    assert answers.start() > outcome.stderr.index(" main ") and "held by shelf" in answers[0]
    assert (f"Likely use after free: {machine.HOLDER} points 40 bytes into a freed block of 200 B"
            in answers[0])
    assert section.search(output_of([inquest.command, "show", saved]))[0] == answers[0]


@pytest.mark.sanitized
def test_show_survives_a_nonsensical_summary(inquest, crash, tmp_path):
    report = json.loads(crash("null_write").stderr)
    junk = [None, 7, [], {"root": 1, "size": -1, "path": [{"omitted": -1}, 3], "pointers": [{}]}]
    lists = dict.fromkeys(["totals", "dangling", "retainers", "lost", "cycles"], junk)
    for summary in {}, {**lists, "unreachable": {"objects": 1, **lists}}, {"holders": junk[-1]}:
        (tmp_path / "report").write_text(json.dumps({**report, "heap": {"summary": summary}}))
        assert "Heap: 0 objects" in output_of([inquest.command, "show", tmp_path / "report"])


def test_a_reading_that_is_cut_short(living, compiler):
    process = living(program=compiler.build("typed/shared_map.cc"))

    def summary_within(megabytes):
        text = output_of(process.heap_command(f"--max-memory={megabytes}M"))
        assert "read only in part" in text
        return text

    # With all the objects and some of the pointers, the globals still name what they lead to.
    assert "held by cache\n" in summary_within(30)
    assert not re.search("retainers| 0 B free", summary_within(12))
    last = re.search(r"last (\w+)", process.output_so_far())[1]
    outcome = run(process.heap_command("--max-memory=12M", f"--holders={last}"))
    assert outcome.status == 1 and "ran out before" in outcome.stderr


def test_the_part_that_was_read_keeps_its_sites(living, compiler):
    process = living(program=compiler.build("typed/shared_map.cc"), track_allocations="yes")
    text = output_of(process.heap_command("--max-memory=20M"))
    assert "read only in part" in text and "shared_map.cc:" in text, text


@every_way
def test_an_owner_is_named_though_a_stray_pointer_shares_its_map(living, compiler, way):
    process = living(program=compiler.build("typed/shared_map.cc"), **way)
    text = output_of(process.heap_command())
    assert re.search(r"\nBigger than any retainer.*\n +21 MiB +300000  Cache.pages\[...\]\n"
                     r" +held by cache\n", text), text
