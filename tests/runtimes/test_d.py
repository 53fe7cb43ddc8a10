"""Names in D's programs."""

from signal import SIGSEGV

import pytest

from harness import PROGRAMS, output_of, run

pytestmark = pytest.mark.full


@pytest.mark.parametrize("command", [["gdc", "-o", "app"], ["ldc2", "-of=app"]], ids=["gdc", "ldc"])
def test_d_keeps_its_modules(inquest, tmp_path, command):
    output_of([*command, "-g", "-O2", PROGRAMS / "names/modules.d"], cwd=tmp_path)
    calls = ["sim.physics.Body.collide(int)", "sim.physics.scale!(double).scale(double)",
             "sim.physics.nudge(int)", "sim.physics.step(int)", "D main"]
    for symbolicate, expected in ("full", calls), ("fast", calls[:2] + calls[3:]):
        outcome = run(inquest.wrap(tmp_path / "app", format="json", symbolicate=symbolicate))
        assert outcome.died_of(SIGSEGV).crashed.functions[:len(expected)] == expected
