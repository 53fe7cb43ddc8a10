"""V8's fatal errors in Node, against what it prints itself."""

from signal import SIGABRT, SIGILL, SIGTRAP

import pytest

from harness import run

pytestmark = pytest.mark.full


@pytest.mark.parametrize("demangle", ["yes", "no"])
def test_a_full_heap(inquest, demangle):
    script = "const kept = []; for (;;) kept.push({pair: [1, 2]})"
    outcome = run(inquest.wrap("node", "--max-old-space-size=16", "-e", script, format="json",
                               demangle=demangle))
    report = outcome.died_of(SIGABRT)
    assert report.cause.kind == "out-of-memory"
    assert "JavaScript heap out of memory" in report.cause.summary
    assert f" {report.abort_message}\n" in outcome.stderr


def test_a_failed_check(inquest):
    script = "%OptimizeFunctionOnNextCall(1)"
    outcome = run(inquest.wrap("node", "--allow-natives-syntax", "-e", script,
                               format="json"))
    assert -outcome.status in (SIGABRT, SIGILL, SIGTRAP)
    report = outcome.report
    assert f"\n# {report.abort_message}\n" in outcome.stderr
    assert report.cause.summary == f"fatal error in V8: {report.abort_message}"
