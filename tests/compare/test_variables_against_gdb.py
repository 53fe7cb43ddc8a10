"""A little of `make compare-variables`, and that its judge can tell two values apart."""

import pytest

from compare_variables import SHARE_WANTED, compare
from value_text import parse, verdicts


def test_python_has_the_values_that_gdb_finds(inquest):
    counts, remarks = compare(inquest.command, "python3", seed=1, samples=3)
    assert not {place: values for (kind, place), values in remarks.items() if kind == "differ"}
    assert counts["compared"] >= 20
    assert counts["we have too"] >= SHARE_WANTED * counts["gdb has"]


@pytest.mark.parametrize("right, wrong, theirs", [
    ("-1", "255", {"number": -1}),
    ("97 'a'", "98 'b'", {"number": 97}),
    ("A | C", "A", {"number": 5, "names": {"A": 1, "C": 4}}),
    ("0.1", "0.10000001", {"real": "0.10000000149011612", "size": 4}),
    ('0x10 "a\\xff"', '0x10 "a"', {"address": 16, "c_string": "61ff"}),
    ("0x10 <f(a<b>)>", "0x18", {"address": 16}),
    ("0x10 -> {a = 1, b = <optimised out>}", "0x10 -> {a = 2, ...}",
     {"address": 16, "target": {"members": [["a", {"number": 1}], ["b", {"number": 2}]]}}),
    ('"a"... (length 2)', '"a"... (length 3)', {"text": "6162", "length": 2}),
    ("[1, ...] (length 2)", "[1]", {"elements": [{"number": 1}, {"number": 2}], "length": 2}),
    ("Some(1)", "None", {"variant": "Some", "members": [["__0", {"number": 1}]]}),
])
def test_the_judge(right, wrong, theirs):
    assert set(verdicts(parse(right), theirs)) == {True}
    assert False in verdicts(parse(wrong), theirs)
