"""CPython's own tests of signals, threads and processes give the same results under the hook."""

from contextlib import ExitStack
from xml.etree import ElementTree

import pytest

from harness import Process

MODULES = ["test_signal", "test_threading", "test_faulthandler", "test_subprocess", "test_os"]
# Each asserts that a child that crashes writes nothing to stderr, and finds our report there.
EXCEPTIONS = {f"test.test_faulthandler.FaultHandlerTests.{name}"
              for name in ("test_enable_fd", "test_enable_file")}


def results_in(path):
    """For each test, its elements that tell of a failure, an error or a skip."""
    return {case.get("name"): [part for part in case if part.tag in ("failure", "error", "skipped")]
            for case in ElementTree.parse(path).iter("testcase")}


@pytest.mark.full
def test_the_same_results(public_inquest, tmp_path):
    launchers = {"bare": [], "hooked": public_inquest.wrap()}
    with ExitStack() as stack:  # they mostly sleep, so all run at once
        runs = [stack.enter_context(Process(
                    ["env", "--default-signal", *launcher, "/usr/bin/python3", "-m", "test",
                     "--junit-xml", tmp_path / f"{module}.{side}", module],
                    cwd=tmp_path, timeout=300))
                for module in MODULES for side, launcher in launchers.items()]
        for process in runs:
            process.finish()

    differing = {}
    for module in MODULES:
        bare, hooked = (results_in(tmp_path / f"{module}.{side}") for side in launchers)
        assert bare.keys() == hooked.keys() and [] in bare.values()
        differing |= {name: parts for name, parts in hooked.items()
                      if [part.tag for part in parts] != [part.tag for part in bare[name]]}
    assert differing.keys() == EXCEPTIONS
    assert all("*** inquest: " in failure.text for failure, in differing.values())
