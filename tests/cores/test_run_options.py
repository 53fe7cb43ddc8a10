"""`supervise` and `memory-alarm` are for one `inquest run`, and go no further."""

from signal import SIGSEGV

import pytest

from harness import output_of, run


@pytest.mark.parametrize("rest", ["", "limit=9"])
def test_the_program_does_not_inherit_them(inquest, rest):
    argv = [inquest.command, "run", "--memory-alarm=100G", "printenv", "INQUEST"]
    assert output_of(argv, env={"INQUEST": f"supervise=yes,{rest}"}) == f"{rest}\n"


@pytest.mark.parametrize("value", ["101%", "0%", "90", "0.9", "%", "1G%", "-5M"])
def test_a_bad_mark(inquest, value):
    outcome = run([inquest.command, "run", f"--memory-alarm={value}", "true"])
    assert outcome.status == 2 and "such as 90%" in outcome.stderr


def test_a_plain_preload_says_that_it_ignores_them(inquest, crasher):
    outcome = run(inquest.preload(crasher, "null_write", options="format=json,memory-alarm=90%"))
    assert "only under 'inquest run'" in outcome.died_of(SIGSEGV).notes_with("bad-option")[0]
