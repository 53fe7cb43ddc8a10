"""`inquest` and `inquest run`."""

import re
from signal import SIGSEGV

import pytest

from harness import ROOT, Report, output_of, run


def test_version(inquest, crash):
    version = crash("null_write").died_of(SIGSEGV).inquest
    assert output_of([inquest.command, "--version"]) == f"inquest {version}\n"


@pytest.mark.sanitized
def test_help_lists_the_commands_and_every_option(inquest):
    assert re.search(r"\brun\b", output_of([inquest.command, "--help"]))
    keys = re.findall(r'\("([a-z-]+)", OPTION_', (ROOT / "protocol/options.c").read_text())
    text = output_of([inquest.command, "run", "--help"])
    assert keys and [key for key in keys if f"--{key}" not in text] == []


@pytest.mark.sanitized
@pytest.mark.parametrize("words, mentions", [
    ([], ["run"]),
    (["rnu"], ["rnu", "run"]),
    (["run"], ["no program"]),
    (["run", "--limit"], ["limit"]),
    (["run", "--fromat=json", "echo", "ran"], ["fromat", "format"]),
    (["run", "--format=jsno", "echo", "ran"], ["jsno", "json"]),
    (["run", "--limit=-3", "echo", "ran"], ["limit", "-3"]),
    (["run", "--deadline=5", "echo", "ran"], ["deadline", "5s"]),
    (["run", "--signals=SEGV+KILL", "echo", "ran"], ["signals", "KILL"]),
])
def test_bad_usage(inquest, words, mentions):
    outcome = run([inquest.command, *words])
    assert (outcome.status, outcome.stdout) == (2, "")
    assert [word for word in mentions if word not in outcome.stderr] == []


def test_bad_inherited_option(inquest):
    outcome = run(inquest.wrap("echo", "ran"), env={"INQUEST": "treads=all"})
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "treads" in outcome.stderr and "threads" in outcome.stderr


@pytest.mark.sanitized
def test_flags_as_people_type_them(inquest, crasher):
    argv = [inquest.command, "run", "--FORMAT", "Json", "--threads= crashed ", crasher]
    assert len(run([*argv, "with_workers=1", "null_write"]).died_of(SIGSEGV).threads) == 1


def test_the_program_takes_over_the_process(inquest):
    script = 'echo $$ "$@"; exit 7'
    outcome = run([inquest.command, "run", "sh", "-c", script, "sh", "--format=x", "--help"])
    assert (outcome.status, outcome.stderr) == (7, "")
    assert outcome.stdout == f"{outcome.pid} --format=x --help\n"


@pytest.mark.sanitized
@pytest.mark.parametrize("program, status, reason", [
    ("no-such-program", 127, "not found|No such file"),
    ("./absent", 127, "not found|No such file"),
    ("./not-executable", 126, "Permission denied"),
    ("/", 126, "Permission denied|directory"),
])
def test_program_that_cannot_start(inquest, tmp_path, program, status, reason):
    (tmp_path / "not-executable").touch()
    outcome = run(inquest.wrap(program), cwd=tmp_path)
    assert outcome.status == status
    assert program in outcome.stderr and re.search(reason, outcome.stderr)


def test_an_existing_preload_is_kept(inquest, compiler):
    plugin = str(compiler.build_library("plugin.c"))
    twice = inquest.wrap(*inquest.wrap("printenv", "LD_PRELOAD"))
    preloads = output_of(twice, env={"LD_PRELOAD": plugin}).replace(":", " ").split()
    assert sorted(preloads) == sorted([plugin, str(inquest.hook)])


@pytest.mark.sanitized
def test_flags_are_laid_over_the_inherited_options(inquest, crasher):
    argv = inquest.wrap(crasher, "with_workers=1", "null_write", format="json")
    report = run(argv, env={"INQUEST": "format=text,threads=crashed"}).died_of(SIGSEGV)
    assert len(report.threads) == 1


@pytest.mark.sanitized
@pytest.mark.parametrize("inherited", [False, True])
def test_paths_still_hold_for_a_child_in_another_directory(inquest, crasher, tmp_path, inherited):
    start = tmp_path / "a, b"
    (start / "elsewhere").mkdir(parents=True)
    (start / "tracer").symlink_to(inquest.backtracer)
    child = ["env", "--chdir=elsewhere", crasher, "null_write"]
    if inherited:
        outcome = run(inquest.wrap(*child), cwd=start,
                      env={"INQUEST": "format=json,output-to=log,backtracer=tracer"})
    else:
        outcome = run(inquest.wrap(*child, format="json", output_to="log", backtracer="tracer"),
                      cwd=start)
    assert outcome.status == -SIGSEGV
    assert Report.only_one_in((start / "log").read_text()).crashed.functions[0] == "null_write"


def test_a_flag_with_no_value_says_yes(inquest, crasher):
    outcome = run([inquest.command, "run", "--format", "json", "--signals=ABRT,SEGV",
                   "--memory", "no", "--heap", crasher, "with_workers=1", "null_write"])
    assert outcome.died_of(SIGSEGV).heap.summary.allocator


@pytest.mark.parametrize("words, status, ending", [
    (["--json", "true"], 2, "did you mean 'format=json'?"),
    (["--no-color", "true"], 2, "did you mean 'color=no'?"),
    (["--color=purple", "true"], 2, "it takes no|yes|tty"),
    (["--color=ttty", "true"], 2, "did you mean 'tty'?"),
    (["--output-to=none", "true"], 2, "put ./ before one that reads as yes or no"),
    (["format=json", "true"], 127, "variables go before 'inquest'"),
    (["here"], 127, "put ./ before a program in this directory"),
])
def test_advice_fits_the_mistake(inquest, tmp_path, words, status, ending):
    (tmp_path / "here").touch(mode=0o755)
    outcome = run([inquest.command, "run", *words], cwd=tmp_path)
    assert outcome.status == status and outcome.stderr.splitlines()[0].endswith(ending)
