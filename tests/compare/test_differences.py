"""The comparison with gdb finds each kind of difference, and takes no spelling for one."""

import pytest

import differences


def frame(address, function="f", trust="cfi", **more):
    return {"address": hex(address), "function": function, "trust": trust, **more}


@pytest.mark.parametrize("ours, theirs, kinds", [
    ([frame(1, "shop::Cart<int>::pay(int) const")], [frame(1, "shop::Cart<int>::pay")], []),
    ([frame(1, "abort")], [frame(1, "__GI_abort.cold")], []),
    ([frame(1), frame(2), frame(3)], [frame(1), frame(3)], [differences.WRONG]),
    ([frame(1, trust="scan"), frame(2)], [frame(1), frame(3)], [differences.GUESS]),
    ([frame(1)], [frame(1), frame(2)], [differences.GDB_LONGER]),
    ([frame(1), frame(2)], [frame(1)], [differences.WE_ARE_LONGER]),
    ([frame(1), frame(3)], [frame(1), frame(2, tail_call=True), frame(3)],
     [differences.GDB_TAIL_CALLS]),
    ([frame(1, inlined=True), frame(1)], [frame(1)], [differences.INLINED]),
    ([frame(1, "f")], [frame(1, "g")], [differences.NAME]),
    ([frame(1, None)], [frame(1)], [differences.GDB_NAME]),
    ([frame(1, file="a.c", line=1)], [frame(1, file="a.c", line=2)], [differences.LINE]),
])
def test_the_kinds_of_difference(ours, theirs, kinds):
    assert [found.kind for found in differences.compare_stacks(ours, theirs, [])] == kinds
