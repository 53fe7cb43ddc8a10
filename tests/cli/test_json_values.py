"""What `inquest show` makes of unusual JSON values, and of a lack of memory while it parses."""

import json

import pytest

from harness import run

START = '{"inquest":"0.1.0","schema":1,"threads":[]'


@pytest.fixture
def show(inquest, tmp_path):
    def run_show(text, before=()):
        (tmp_path / "log").write_text(text)
        return run([*before, inquest.command, "show", "--format=json", tmp_path / "log"])
    return run_show


@pytest.mark.parametrize("value", [
    "[41.0,0.1,1.10,1e3,1e999,-9223372036854775808,18446744073709551615]",
    "[123456789012345678901234567890,-9999999999999999999,1.12345678901234567890123]",
    '{"z":null,"a":[null,false,true,{}],"":"a/b \\"c\\" \\\\ \\n \u00e9"}',
])
def test_a_value_comes_back_as_written(show, value):
    assert f'"later":{value}' in show(f'{START},"later":{value}}}').stdout


def test_a_number_that_json_lacks_is_never_written(show):
    shown = show(f'{START},"later":[NaN,-Infinity,1]}}').stdout
    assert json.loads(shown)["later"] == [None, None, 1]


@pytest.mark.parametrize("after", [" /var/log", " // note", " 'quoted", " \u00e9"])
def test_any_text_may_follow_a_report(show, after):
    assert json.loads(show(f'{START},"hostname":"here"}}{after}').stdout)["hostname"] == "here"


@pytest.mark.parametrize("damage", ["/* ", "'", '"'])
def test_damage_does_not_swallow_the_next_report(show, damage):
    whole = json.dumps(json.loads(START + ',"hostname":"second"}'), indent=2)
    outcome = show(f'{START},"hostname":{damage}first\n{whole}\n')
    assert json.loads(outcome.stdout)["hostname"] == "second"
    assert "line 1 is" in outcome.stderr


def test_without_memory_a_report_is_whole_or_refused(show):
    later = [{f"key{i}": i for i in range(20_000)}, "x" * 1_000_000, list(range(50_000))]
    statuses = set()
    for kib in range(2_000, 24_000, 400):
        outcome = show(f'{START},"later":{json.dumps(later)}}}', ["prlimit", f"--data={kib << 10}"])
        statuses.add(outcome.status)
        if outcome.status == 0:
            assert json.loads(outcome.stdout)["later"] == later, kib
        else:
            assert "memory" in outcome.stderr, kib
    assert statuses == {0, 1}
