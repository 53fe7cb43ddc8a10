"""Runs the cmocka programs that `make test` builds from unit/."""

import pytest

from harness import ROOT, run

UNITS = sorted(path.stem for path in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.sanitized
@pytest.mark.parametrize("unit", UNITS)
def test_unit(inquest, unit):
    outcome = run([inquest.prefix / "obj/unit" / unit], cwd=ROOT, timeout=120)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
