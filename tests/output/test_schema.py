"""The harness validates every report that it parses. These show that the check can fail."""

import json

import jsonschema
import pytest

from harness import Report
from harness.schema import PUBLISHED

ADDITIONS = {
    "field": lambda report: report.update(weather="fine"),
    "kind": lambda report: report.update(kind="omen"),
    "thread field": lambda report: report["threads"][2].update(mood="calm"),
    "frame field": lambda report: report["threads"][2]["frames"][1].update(depth=1),
}
MISTAKES = {
    "address": lambda report: report["threads"][2]["frames"][0].update(address=16),
    "false flag": lambda report: report["threads"][2].update(crashed=False),
    "no pid": lambda report: report["process"].pop("pid"),
}


@pytest.mark.parametrize("change", [*ADDITIONS, *MISTAKES])
def test_readers_accept_additions_and_the_tests_do_not(crash, change):
    jsonschema.Draft7Validator.check_schema(PUBLISHED)
    report = json.loads(crash("with_workers=3", "null_write").stderr)
    {**ADDITIONS, **MISTAKES}[change](report)
    assert jsonschema.Draft7Validator(PUBLISHED).is_valid(report) == (change in ADDITIONS)
    with pytest.raises(jsonschema.ValidationError):
        Report.only_one_in(json.dumps(report))
