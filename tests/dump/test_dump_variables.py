"""Variables in a dump: of each thread, and only as far as the requester may have them."""

import re

import pytest

from harness import output_of
from harness.living import every_way


@pytest.fixture
def counters(living, compiler):
    def start(*steps, **options):
        return living(*steps, program=compiler.build("dump/counters.c", "-Og"), **options)
    return start


def values_at_rest(report):
    return [thread.frame("rest").value_of for thread in report.threads_in("rest")]


def end(process):
    process.child.stdin.close()
    assert process.finish().status == 0


@pytest.mark.sanitized
@every_way
def test_each_thread_has_its_own(counters, way):
    process = counters("spin", variables="all", rests=False, **way)
    report = process.dump("--variables=all")
    assert sorted(values["square"] for values in values_at_rest(report)) == ["16", "25", "25", "9"]
    assert report.threads_in("spin")[0].frame("spin").value_of == {"scale": "3.75"}
    one = report.threads_in("rest")[0]
    assert values_at_rest(process.dump("--variables=all", f"--thread={one.tid}")) == [
        one.frame("rest").value_of]
    assert values_at_rest(process.dump()) == [{}] * 4
    end(process)


@pytest.mark.parametrize("allowed, asked, names", [
    ("no", "all", []), ("arguments", "all", ["number"]), ("all", "arguments", ["number"])])
def test_a_requester_gets_no_more_than_the_process_allows(counters, allowed, asked, names):
    process = counters(asked=True, variables=allowed)
    report = process.dump(f"--variables={asked}")
    assert [list(values) for values in values_at_rest(report)] == [names] * 4
    assert bool(report.notes_with("withheld")) == (allowed != "all")
    end(process)


def test_one_who_can_trace_it_needs_no_leave(counters):
    assert all("square" in values for values in values_at_rest(counters().dump("--variables=all")))


def test_threads_with_different_values_are_not_grouped(counters):
    process = counters()
    shown = output_of(process.dump_command("--variables=all"))
    assert set(re.findall(r"square = (\d+)", shown)) == {"9", "16", "25"}
    assert not re.search(r"[34] threads with the same stack", shown)
    assert "4 threads with the same stack" in output_of(process.dump_command())
