"""Where the objects of a tracked heap were allocated, and which fields hold them."""

import json
import os
import pty
import re
import shutil
import termios
from signal import SIGSEGV

import pytest

from cores.test_reading_cores import dump_core  # noqa: F401
from harness import Report, run
from harness.allocators import GLIBC, REPLACEMENTS, each_of, every_allocator
from harness.living import WAYS
from harness.process import output_of
from harness.programs import marker
from heap.test_heap_command import FORMATS, ODD_NAME, drawn, heap

PLANTED, LIBRARY = "heap_sites/planted.c", "heap_sites/library.cc"
# By marker: the function, the objects and the size of each, as the source asks for it.
LOST = {"receipt": ("lose_receipt", 300, 200), "text": ("lose_receipt", 300, 11),
        "slip": ("lose_slip", 2, 33)}
KEPT = {"branch": ("grow", 1023, 40), "scratch": ("open_ledger", 1, 10001),
        "ledger": ("open_ledger", 1, 16)}
WRAPPERS = {"xmalloc", "checked_alloc"}


@pytest.fixture
def tracked(living, compiler):
    def start(source=PLANTED, allocator=GLIBC, program=None, **options):
        return living(program=program or allocator.build(compiler, source),
                      user={"env": allocator.env}, track_allocations="yes", **options)
    return start


def report_on(process, *flags):
    return Report.only_one_in(heap(process, "--format=json", *flags))


def line_of(name):
    return marker(name)[1]


def place_of(record):
    frame = next(it for it in record.allocated_at if it.get("function") not in WRAPPERS)
    return frame.get("function"), frame.get("line")


def sums_in(sites):
    """A site that was split would leave only its last part here."""
    return {place_of(it): (it.objects, it.bytes) for it in sites if "allocated_at" in it}


def sums_of(planted):
    return {(function, line_of(f"planted_{name}")): (count, count * size)
            for name, (function, count, size) in planted.items()}


def assert_finds_the_planted(summary):
    assert sums_in(summary.unreachable.sites) == sums_of(LOST)
    assert sums_in(summary.sites).items() >= sums_of({**LOST, **KEPT}).items()
    receipt, slip = summary.unreachable.lost
    assert (place_of(receipt), receipt.size) == (("lose_receipt", line_of("planted_receipt")), 200)
    assert receipt.same_site == dict(count=300, retained_objects=600, retained_bytes=300 * 211)
    assert slip.same_site["count"] == 2
    [ledger] = [it for it in summary.retainers if it.get("size") == 16]
    assert ledger.retained_bytes == 16 + 10001 + 1023 * 40
    assert sums_in(ledger.sites) == sums_of(KEPT)


def assert_text_has_the_planted(text):
    place = rf"lose_receipt at \S*planted\.c:{line_of('planted_receipt')}:\d+\n"
    assert re.search(rf"\n +59 KiB +300  {place} +through checked_alloc, "
                     r"called by refund \(29 KiB\), sell \(29 KiB\)\n", text)
    assert re.search(rf" 600  300 such as 0x\w+ \(200 B\)\n +allocated by {place}", text)
    assert re.search(r"\n +40 KiB of it by grow at .*\n +held by ledger\n", text)
    assert re.search(r"\n +held by ledger\.scratch of 0x\w+\n", text)


@every_allocator
def test_planted_leaks_are_found_in_every_format(tracked, allocator, tmp_path):
    process = tracked(allocator=allocator)
    assert_finds_the_planted(report_on(process).heap.summary)
    assert_text_has_the_planted(heap(process))
    nodes, edges = drawn(heap(process, "--format=dot"), tmp_path)
    assert any(f"planted.c:{line_of('planted_receipt')}:" in "".join(lines)
               and "one of 300 from there: 600 objects, 62 KiB" in lines for lines in nodes)
    assert "ledger.scratch" in {label for *_, label in edges}


@pytest.mark.sanitized
def test_through_the_hook(tracked):
    process = tracked(**WAYS["asked"])
    assert_finds_the_planted(report_on(process).heap.summary)
    assert_text_has_the_planted(heap(process))


@pytest.mark.sanitized
def test_in_a_crash_from_its_core_and_shown_later(inquest, compiler, dump_core,  # noqa: F811
                                                  tmp_path):
    saved = tmp_path / "report.json"
    outcome, core = dump_core(inquest.wrap(compiler.build(PLANTED), "crash", heap="yes",
                                           track_allocations="yes", json_to=saved))
    assert outcome.status == -SIGSEGV
    report = Report.only_one_in(saved.read_text())
    assert_finds_the_planted(report.heap.summary)
    assert report.crashed.functions.count("main") == 1
    for text in (outcome.stderr, output_of([inquest.command, "show", saved]),
                 output_of([inquest.command, "heap", f"--core={core}"])):
        assert_text_has_the_planted(text)
    core.unlink()
    again = output_of([inquest.command, "show", "--format=json", saved])
    assert json.loads(again)["heap"] == json.loads(saved.read_text())["heap"]


def test_an_object_has_its_own_stack_and_a_site_only_the_shared_callers(tracked):
    process = tracked()
    report = report_on(process)
    receipts = [it for it in report.heap.objects if it.size == 200]
    stacks = [tuple(frame.function for frame in it.allocated_at[:5]) for it in receipts]
    for caller in "sell", "refund":
        assert stacks.count(("checked_alloc", "lose_receipt", caller, "open_ledger", "main")) == 150
    assert report.images[receipts[0].allocated_at[0].image].path.endswith("/planted")
    assert [it.function for it in report.heap.summary.sites[0].allocated_at] == [
        "checked_alloc", "lose_receipt"]
    assert [(it.objects, [frame.function for frame in it.allocated_at[:3]])
            for it in report.heap.summary.unreachable.sites[0].callers] == [
        (150, [caller, "open_ledger", "main"]) for caller in ("refund", "sell")]
    assert re.search(r"\nAllocated at\n +#0 +checked_alloc .*\n.*\n +#2 +(sell|refund) .*\n"
                     r" +#3 +open_ledger ", heap(process, f"--holders={receipts[0].address}"))


def test_a_key_is_the_same_in_another_run_and_build(tracked, compiler):
    def keys(*flags):
        summary = report_on(tracked(program=compiler.build(PLANTED, *flags))).heap.summary
        return [it.key for it in summary.unreachable.sites]
    assert len(set(keys())) == len(LOST) and keys() == keys("-O1", "-no-pie")


@pytest.mark.sanitized
def test_a_stripped_program_gains_its_names_later(inquest, tracked, compiler, tmp_path):
    (tmp_path / "builds").mkdir()
    shutil.copy(compiler.build(PLANTED), tmp_path / "builds")
    output_of(["strip", compiler.build(PLANTED), "-o", tmp_path / "bare"])
    process = tracked(program=tmp_path / "bare")
    assert re.search(r"Allocated by\n +59 KiB +300  bare\+0x\w+\n +called by bare\+0x\w+ < ",
                     heap(process))
    saved = tmp_path / "heap.json"
    saved.write_text(heap(process, "--format=json"))
    assert len(Report.only_one_in(saved.read_text()).heap.summary.sites) < 12

    show = [inquest.command, "show", f"--debug-dir={tmp_path / 'builds'}", saved]
    assert re.search(r"Allocated by\n +59 KiB +300  lose_receipt at ", output_of(show))
    named = Report.only_one_in(output_of([*show, "--format=json"])).heap
    assert place_of(named.summary.sites[0]) == ("lose_receipt", line_of("planted_receipt"))
    assert named.objects == json.loads(saved.read_text())["heap"]["objects"]


def test_sites_are_not_named_against_the_request(tracked):
    process = tracked()
    for form in FORMATS:
        assert "lose_receipt" not in heap(process, f"--format={form}", "--symbolicate=off")


@each_of(GLIBC, *REPLACEMENTS)
def test_a_container_is_one_step_and_its_code_is_no_site(tracked, allocator, tmp_path):
    process = tracked(LIBRARY, allocator)
    whole = report_on(process).heap
    texts, notices = whole.summary.sites[:2]
    assert (place_of(texts), texts.objects) == (("stock()", line_of("library_text")), 1000)
    assert (place_of(notices), notices.objects) == (("stock()", line_of("library_notice")), 2000)
    [big] = [it for it in whole.summary.retainers if it.get("size") == 400001]
    assert [it.get("field") for it in big.path] == [None, "Library.books[...]", "Book.text"]
    assert big.path[1].links > 1 and big.path[1].to == big.path[2].address
    assert "Book.text" in {it.get("field") for it in whole.edges if it.to == big.address}
    assert not [it for it in whole.summary.retainers if it.get("size") == 48]

    text = heap(process)
    assert re.search(r"\(40 B\) Book\n.*\n.*\n +held by Library\.books\[\.\.\.\] of 0x\w+\n"
                     r" +held by library\n", text)
    assert re.search(r"^ +879 KiB +1000  char\[\] in Book\.text$", text, re.MULTILINE)
    steps = re.findall(r"^ +(0x\w+) (\S+) -> (0x\w+)$", text, re.MULTILINE)
    assert len(steps) == 2, text
    (club, members, member), back = sorted(steps, key=lambda step: step[1])
    assert (members, back) == ("Club.members[...]", (member, "Member.club", club)), text
    assert re.search(r"\nPointers to it: \d+\n(.*\n)*  Library\.books\[\.\.\.\] of 0x",
                     heap(process, f"--holders={big.path[2].address}"))
    assert ("Library", "Book", "Library.books[...]") in drawn(heap(process, "--format=dot"),
                                                              tmp_path)[1]


def test_the_text_fits_a_terminal(tracked):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open(ours, "rb", buffering=0) as terminal, open(theirs):
        assert run([*tracked(LIBRARY).heap_command("--color=no")], stdout=theirs).status == 0
        shown = b""
        while b"end of report" not in shown:
            shown += os.read(terminal.fileno(), 4096)
    lines = shown.decode().splitlines()
    assert max(map(len, lines)) <= 80 and len(lines) < 90 and b"stock() at" in shown


def test_the_name_of_a_site_stays_text(tracked, compiler, tmp_path):
    output_of(["objcopy", "--strip-debug", f"--redefine-sym=lose_receipt={ODD_NAME}",
               compiler.build(PLANTED), tmp_path / "odd"])
    process = tracked(program=tmp_path / "odd")
    shown = ODD_NAME.replace("\033", "\\x1b")
    assert f"  {shown} in odd+0x" in heap(process)
    nodes, _ = drawn(heap(process, "--format=dot", "--color=yes"), tmp_path)
    assert any(line.startswith(f"from {shown} in odd+0x") for lines in nodes for line in lines)
    for form in FORMATS:
        output = heap(process, f"--format={form}", "--sanitize=yes")
        assert "/home/<user>/é" in output and "alice" not in output and "\033" not in output


@pytest.mark.sanitized
def test_show_renders_hostile_fields_and_the_first_format(inquest, crash, tmp_path):
    def shown(summary):
        (tmp_path / "report").write_text(json.dumps({**report, "heap": {"summary": summary}}))
        again = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        assert json.loads(again)["heap"]["summary"] == summary
        return output_of([inquest.command, "show", tmp_path / "report"])
    report = json.loads(crash("null_write").stderr)
    block = dict(address="0x20", size=24, retained_objects=1, retained_bytes=24)
    first = dict(allocator="glibc 2.36", arenas=1, free_bytes=0, objects=1, bytes=24,
                 totals=[dict(size=24, objects=1, bytes=24)] * 50,
                 retainers=[{**block, "path": [dict(root="g", offset=8, to="0x20")]}])
    text = shown(first)
    assert "Heap: 1 object, 24 B in use, 0 B free (glibc 2.36, 1 arena)\n" in text
    assert "0x20 (24 B)\n                       held by g +8\n" in text

    step = dict(root="g", offset=0, to="0x20", field=ODD_NAME)
    junk = [None, 7, {"omitted": -1}, {}]
    text = shown({**first, "totals": [dict(held_in=ODD_NAME)], "site_count": -1,
                  "sites": [dict(allocated_at=it) for it in (junk, [], 7)],
                  "retainers": [{**block, "path": [step], "sites": junk, "same_site": 7}]})
    assert "\033" not in text and text.count(ODD_NAME.replace("\033", "\\x1b")) == 2
