"""`inquest show` remembers its lookups. A report must read the same alone as after any others."""

import pytest

from harness import output_of, run

pytestmark = pytest.mark.sanitized

CHAIN = 'gcc -g -O2 -Wl,--build-id "$SOURCES"/../call_sites/chain/*.c -o app'
FOLDED = ('gcc -g -O2 -Wl,--build-id -DBY_POINTER "$SOURCES"/../call_sites/folded.c -o app '
          "-ffunction-sections -fno-ipa-icf -fuse-ld=gold -Wl,--icf=all")
WAYS = ["pointer", "abort", "chain", "fork", "cycle", "alias"]


@pytest.mark.parametrize("steps, ways, field", [
    ([CHAIN], WAYS, '"tail_call"'),
    ([f"{CHAIN} -gsplit-dwarf", "rm *.dwo"], WAYS[2:4], '"debug-info-missing"'),
    ([FOLDED], ["pointer", "print_first", "print_second"], '"shared_with"'),
], ids=["tail calls", "notes", "folded code"])
def test_others_do_not_change_a_report(inquest, workshop, tmp_path, steps, ways, field):
    workshop.shell(*steps)

    def show(reports):
        (tmp_path / "log").write_text("".join(reports))
        return output_of([inquest.command, "show", "--format=json", tmp_path / "log"])

    reports = [run(inquest.wrap(workshop.app, way, format="json", symbolicate="off")).stderr
               for way in ways]
    alone = [show([report]) for report in reports]
    assert field in "".join(alone)
    assert show(reports * 2) == "".join(alone * 2)
    assert show(reports[::-1]) == "".join(alone[::-1])
