"""The man pages, the completion and the daemon's unit."""

import re
import shlex
from signal import SIGSEGV

import pytest

from harness import Process, output_of, run, wait_until

COMPLETE = """
. /usr/share/bash-completion/bash_completion
. "$1"
shift
COMP_CWORD=$(($# - 1)) COMP_WORDS=("$@") COMP_POINT=${#COMP_LINE}
compopt() { :; }
_inquest
printf '%s\n' "${COMPREPLY[@]}"
"""


def render(page):
    outcome = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page])
    assert (outcome.status, outcome.stderr) == (0, "")
    return " ".join(outcome.stdout.split())


def test_the_man_page_has_all_that_help_says(inquest):
    page = render(inquest.prefix / "share/man/man1/inquest.1")
    commands = re.findall(r"^  (\w+) ", output_of([inquest.command, "--help"]), re.M)
    assert "doctor" in commands
    for command in commands:
        text = output_of([inquest.command, command, "--help"]).removeprefix("Usage:")
        for line in (text if command == "run" else text.partition("Options:")[0]).splitlines():
            assert line == "Options:" or " ".join(line.split()) in page


def test_the_api_page_has_every_function(inquest):
    page = render(inquest.prefix / "share/man/man3/inquest.h.3")
    exported = re.findall(r"(inquest_\w+)@", output_of(["nm", "--dynamic", inquest.hook]))
    assert exported and set(exported) <= set(re.findall(r"(\w+)\([^;(]*\);", page))


@pytest.mark.parametrize("line, offers", [
    ("inquest d", {"doctor", "dump"}),
    ("inquest run --de", {"--deadline=", "--debug-dir=", "--debuginfod=", "--demangle="}),
    ("inquest index --de", {"--debug-dir="}),
    ("inquest dump --thread=", {"main"}),
    ("inquest run --format=", {"text", "json"}),
    ("inquest run --preset f", {"friendly", "full"}),
    ("inquest run --limit=8 --unwind=p", {"precise"}),
    ("inquest run --output-to=st", {"stderr", "stdout", "stored.log"}),
    ("inquest show st", {"stored.log"}),
    ("inquest run --format=json sha512s", {"sha512sum"}),
    ("inquest run --format json -- sha512s", {"sha512sum"}),
    ("inquest run true --forma", set()),
])
def test_completion(inquest, tmp_path, line, offers):
    (tmp_path / "stored.log").touch()
    script = inquest.prefix / "share/bash-completion/completions/inquest"
    words = re.findall(r"=|[^ =]+", line)  # as readline splits it
    output = output_of(["bash", "-c", COMPLETE, "bash", script, *words], cwd=tmp_path,
                       env={"COMP_LINE": line, "PATH": f"{inquest.command.parent}:/usr/bin:/bin"})
    assert set(output.split()) == offers


def test_systemd_accepts_the_unit(inquest, tmp_path):
    """systemd looks for the bare name in /usr/local/bin and /usr/bin."""
    text = (inquest.prefix / "lib/systemd/system/inquest.service").read_text()
    unit = tmp_path / "inquest.service"
    unit.write_text(text.replace("ExecStart=inquest", f"ExecStart={inquest.command}"))
    outcome = run(["systemd-analyze", "verify", "--man=no", unit])
    assert outcome.status == 0 and "inquest" not in outcome.stderr
    output_of(["systemd-analyze", "security", "--offline=yes", "--threshold=20", unit])


def test_the_units_command_serves_without_capabilities(sandbox, inquest, crasher, tmp_path):
    text = (inquest.prefix / "lib/systemd/system/inquest.service").read_text()
    line = re.search(r"^ExecStart=inquest (.*)", text, re.M)[1]
    arguments = shlex.split(re.sub(r"/(run|var/log)/inquest", str(tmp_path), line))
    with Process(["bwrap", "--unshare-user", "--unshare-net", "--cap-drop", "ALL",
                  "--ro-bind", "/", "/", "--bind", tmp_path, tmp_path,
                  inquest.command, *arguments]):
        wait_until((tmp_path / "socket").exists)
        outcome = run(inquest.wrap(crasher, "null_write", socket=tmp_path / "socket",
                                   backtracer="/", format="json"))
        assert outcome.died_of(SIGSEGV).crashed.frames[0].file.endswith("faults.c")
        # The daemon lets the client die before it writes its own copy.
        wait_until(lambda: list(tmp_path.glob("inquest-*.json")))
        assert len(list(tmp_path.glob("inquest-*.json"))) == 1
