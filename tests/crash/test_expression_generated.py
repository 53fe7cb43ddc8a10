"""Generated faults with known answers. `make compare-expressions` runs more, in more builds."""

import pytest

from generated_faults import NAMED, WRONG, Build, has_right_status, judge
from harness import machine, run

# The share that must be named of those with one answer, and how many faults there are in all.
BUILDS = {Build(language, compiler, "-O2"): (0.8, 60)
          for language in ("c", "c++") for compiler in ("gcc", "clang")}
BUILDS |= {Build("c", "gcc", "-O0"): (0.8, 30), Build("c++", "gcc", "LTO"): (0.7, 30)}


@pytest.mark.parametrize("build", BUILDS, ids=str)
def test_most_are_named_and_none_wrongly(inquest, tmp_path, build):
    share, count = BUILDS[build]
    program, faults = build.make(1, count, tmp_path, machine.EMULATED and machine.CPU,
                                 machine.FLAGS)
    verdicts = []
    for fault in faults:
        outcome = run(inquest.preload(program, fault.number))
        assert has_right_status(fault, outcome.status), fault.source
        cause = outcome.died_of(-outcome.status).cause
        verdict = judge(fault, cause)
        assert verdict != WRONG, f"{cause}\n{fault.source}"
        if not fault.is_ambiguous:
            verdicts.append(verdict)
    assert verdicts.count(NAMED) >= share * len(verdicts) > 0
