"""`inquest heap --since`, and the account of a process's other memory. See typed/grower.c."""

import gzip
import json
import re
from pathlib import Path

import pytest

from harness import Report, output_of, run, wait_until
from harness.living import every_way, hooked_ways

MIB = 1 << 20
PARTS = "heap anonymous stacks images files shared records".split()


@pytest.fixture
def grower(living, compiler):
    def start(*flags, **options):
        process = living(program=compiler.build("typed/grower.c", *flags), **options)
        process.turns = 0
        return process
    return start


def step(process, *words):
    for word in words:
        process.child.stdin.write(f"{word}\n".encode())
        process.child.stdin.flush()
        process.turns += 1
        process.wait_for_output(f"turn {process.turns}\n")
    wait_until(lambda: process.status("State") == "S")


def save(process, path):
    path.write_text(output_of(process.heap_command("--format=json")))
    return path


def report_of(process, *flags):
    return Report.only_one_in(output_of(process.heap_command("--format=json", *flags)))


def summary_of(process, *flags):
    return json.loads(output_of(process.heap_command("--format=json", *flags)))["heap"]["summary"]


def rows(growth, aspect):
    """{the name that a row goes by: (objects, bytes)}"""
    return {row.get("name") or row.get("held_in") or row.get("size") or
            tuple(it["name"] for it in row["path"]): (row["objects"], row["bytes"])
            for row in growth[aspect]["rows"]}


def kernels_figure(process, label):
    text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{label}:\s+(\d+)", text, re.MULTILINE)[1]) * 1024


@pytest.mark.sanitized
@every_way
def test_growth_by_type_and_retainer(grower, way, tmp_path):
    process = grower(**way)
    step(process, "trade", "move")
    old = save(process, tmp_path / "old.json")
    step(process, "trade", "trade", "move")
    assert not report_of(process, f"--since={old}").notes_with("heap-incomparable")
    growth = summary_of(process, f"--since={old}")["growth"]
    assert (growth["unreachable_objects"], growth["unreachable_bytes"]) == (200, 200 * 3000)
    assert growth["objects"] == 4200
    types = rows(growth, "types")
    assert types["order.note"] == (2000, 2000 * 1000)
    assert types["order"] == (2000, 2000 * 40) and types[3000] == (200, 200 * 3000)
    # Neither the catalogue, which is the biggest, nor the buffer that only moved.
    assert rows(growth, "retainers") == {("book", "book.open", "order.note"): (2000, 2000 * 1000)}
    assert "sites" not in growth

    text = output_of(process.heap_command(f"--since={old}"))
    assert re.search(r"\n +\+1\.9 MiB +\+2000  order\.note\n +held by book\.open\n +held by book\n",
                     text), text
    assert "Unreachable: +200 objects, +586 KiB\n" in text and "catalogue" not in text


@hooked_ways
def test_growth_by_site_in_another_run(grower, way, inquest, tmp_path):
    first, second = (grower(track_allocations="yes", **way) for _ in range(2))
    step(first, "trade")
    old = save(first, tmp_path / "old.json")
    step(second, "trade", "trade", "trade")
    grown = tmp_path / "grown.json"
    grown.write_text(output_of(second.heap_command(f"--since={old}", "--format=json")))
    heap = json.loads(grown.read_text())["heap"]
    growth = heap["summary"]["growth"]
    assert growth["earlier_pid"] == first.pid and "objects" not in heap
    assert [(name.split()[0], *amount) for name, amount in rows(growth, "sites").items()] == [
        ("take_orders", 2000, 2000 * 1000), ("lose_receipts", 200, 200 * 3000),
        ("take_orders", 2000, 2000 * 40)]
    assert re.search(r"\+200  lose_receipts at grower\.c:\d+",
                     output_of([inquest.command, "show", grown]))
    # Its own output is the next baseline.
    assert rows(summary_of(second, f"--since={grown}")["growth"], "sites") == {}


@pytest.mark.sanitized
def test_a_site_that_grew_reads_as_in_the_summary(grower, inquest, tmp_path):
    process = grower()
    old = save(process, tmp_path / "old.json")
    report = json.loads(output_of(process.heap_command(f"--since={old}", "--format=json")))
    wanted = {"zmalloc db+0x10 < dictAdd db+0x20": "dictAdd in db+0x20|through zmalloc",
              "db+0x30 < db+0x40": "db+0x30|called by db+0x40",
              "": "a call that was not recorded"}
    report["heap"]["summary"]["growth"]["sites"] = {
        "rows": [{"name": key, "objects": 1, "bytes": 8} for key in [*wanted, " <  < ", "\33[2J "]]}
    old.write_text(json.dumps(report))
    text = re.sub(r"\n +", "|", output_of([inquest.command, "show", old]))
    assert all(f"+1  {words}|" in text for words in wanted.values()) and "\33" not in text, text


def test_growth_without_debug_information(grower, tmp_path):
    process = grower("-g0")
    step(process, "trade")
    old = save(process, tmp_path / "old.json")
    step(process, "trade")
    growth = summary_of(process, f"--since={old}")["growth"]
    assert rows(growth, "types")[1000] == (1000, 1000 * 1000)
    assert rows(growth, "retainers") == {("book", "objects with no type"): (2000, 1000 * 1040)}


def test_growth_of_a_heap_that_does_not_hold_still(grower, tmp_path):
    process = grower(asked=True)
    step(process, "trade", "tick")
    old = save(process, tmp_path / "old.json")
    step(process, "trade")
    summary = summary_of(process, f"--since={old}")
    assert summary["partial"] and "unreachable_bytes" not in summary["growth"]
    assert rows(summary["growth"], "types")["order.note"] == (1000, 1000 * 1000)
    text = output_of(process.heap_command(f"--since={old}"))
    assert "+1000  order\n" in text and "did not hold still" in text and "Unreachable" not in text


SAVED_AS = {
    "pretty and sorted": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True)
    .replace("\n", "\r\n").encode(),
    "by PowerShell": lambda text: text.encode("utf-16"),
    "with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "compressed": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.sanitized
def test_however_the_earlier_report_was_saved(grower, tmp_path):
    process = grower()
    old = save(process, tmp_path / "old.json")
    text = old.read_text()
    step(process, "trade")
    wanted = rows(summary_of(process, f"--since={old}")["growth"], "types")
    assert wanted["order"] == (1000, 40000)
    for how, convert in SAVED_AS.items():
        old.write_bytes(convert(text))
        assert rows(summary_of(process, f"--since={old}")["growth"], "types") == wanted, how
    with old.open() as piped:
        assert "+1000  order\n" in output_of(process.heap_command("--since=-"), stdin=piped)


def changed(change):
    def convert(text):
        report = json.loads(text)
        change(report)
        return json.dumps(report)
    return convert


@pytest.mark.sanitized
def test_an_earlier_report_that_cannot_be_compared(grower, tmp_path):
    process = grower()
    old = save(process, tmp_path / "old.json")
    text = old.read_text()
    for convert, complaint in [
        (lambda text: text[:-20], "is cut short"),
        (lambda text: output_of(process.heap_command()), "holds no JSON"),
        (changed(lambda report: report.pop("heap")), "says nothing of a heap"),
        (changed(lambda report: report["heap"]["summary"].update(partial=True, census=None)),
         "only a part"),
        (changed(lambda report: report["process"].update(executable="/bin/other")),
         "another program, other"),
    ]:
        old.write_text(convert(text))
        outcome = run(process.heap_command(f"--since={old}"))
        assert (outcome.status, outcome.stdout) == (1, "") and complaint in outcome.stderr
    assert "No such file" in run(process.heap_command("--since=1h")).stderr
    assert run(process.heap_command(f"--since={old}", "--format=dot")).status == 2


def test_what_an_earlier_report_lacks_is_not_called_growth(grower, tmp_path):
    process = grower()
    step(process, "trade")
    old = save(process, tmp_path / "old.json")
    text = old.read_text()
    step(process, "trade")

    def growth_with(change):
        old.write_text(changed(lambda report: change(report["heap"]["summary"]))(text))
        notes = report_of(process, f"--since={old}").notes_with("heap-incomparable")
        return summary_of(process, f"--since={old}")["growth"], notes

    for change in (lambda summary: summary.pop("census"),
                   lambda summary: summary["census"].pop("fields")):
        growth, notes = growth_with(change)
        assert growth["objects"] == 2100 and "types" not in growth and notes

    growth, _ = growth_with(
        lambda summary: summary["census"]["types"].update(rows=[], omitted_under=MIB))
    [row] = [row for row in growth["types"]["rows"] if row.get("held_in") == "order.note"]
    assert row["at_least"] and row["bytes"] == 2000 * 1000 - MIB


@every_way
def test_the_rest_of_the_memory_is_accounted_for(grower, way, tmp_path):
    process = grower(**way)
    old = save(process, tmp_path / "old.json")
    step(process, "map")
    summary = summary_of(process, f"--since={old}")
    memory, grown = summary["process"], summary["growth"]["process"]
    assert sum(memory[part] for part in PARTS) == memory["resident"] and "estimated" not in memory
    assert memory["resident"] == pytest.approx(kernels_figure(process, "Rss"), abs=MIB)
    # The kernel has merged the catalogue's mapping and the program's own.
    for figures, part, size in [(memory, "heap", 20), (memory, "anonymous", 64),
                                (memory, "shared", 8), (grown, "heap", 0),
                                (grown, "anonymous", 64)]:
        assert figures[part] == pytest.approx(size * MIB, abs=MIB)
    assert memory["stacks"] > 0 and memory["images"] > 0
    text = output_of(process.heap_command())
    assert re.search(r"\nProcess: 9\d MiB resident: 64 MiB other private memory, 20 MiB this heap,",
                     text), text
    assert "not from malloc" in text


def test_pythons_own_objects_are_accounted_for(living):
    script = "import sys; kept = [(i, i) for i in range(10**6)]; print('ready', flush=True); " \
             "sys.stdin.read()"
    process = living("-c", script, program="/usr/bin/python3")
    memory = summary_of(process)["process"]
    assert memory["resident"] == pytest.approx(kernels_figure(process, "Rss"), abs=MIB)
    # A tuple of two takes 64 bytes and a number 32. The list's array is from malloc.
    assert memory["anonymous"] == pytest.approx(96 * 10**6, rel=0.1)
    assert 8 * 10**6 < memory["heap"] < 16 * MIB
