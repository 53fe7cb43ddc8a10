"""Which words a flag takes for its value, in every command."""

import pytest

from harness import run


@pytest.mark.parametrize("words, status, said", [
    (["show", "--color", "1", "a"], 1, "cannot open a:"),
    (["show", "--color", "2"], 1, "cannot open 2:"),
    (["show", "--color", "never", "--color", "no", "a"], 1, "cannot open a:"),
    (["show", "--limit", "1", "a"], 1, "cannot open a:"),
    (["show", "--prefix", "--format=json", "a"], 2, "--prefix needs a value"),
    (["show", "--debug-dir", "--", "a"], 2, "--debug-dir needs a value"),
    (["dump", "--color", "1"], 2, "write --color=yes 1"),
    (["dump", "--color", "0", "a"], 2, "'a'"),
    (["run", "--heap", "1", "true"], 0, ""),
    (["run", "--heap", "true"], 0, ""),
    (["run", "--heap", "false"], 1, ""),
    (["run", "--heap", "false", "true"], 0, ""),
])
def test_a_flag_takes_no_word_that_is_not_its_own(inquest, tmp_path, words, status, said):
    outcome = run([inquest.command, *words], cwd=tmp_path)
    assert outcome.status == status and said in outcome.stderr
    assert outcome.stderr.count("inquest: ") == bool(said)
