"""Each side of the protocol, with a stand-in for the other."""

import re
import textwrap
from signal import SIGSEGV

import pytest

from harness import run

WIRE_DONE = 4
WIRE_EXIT_MISMATCH = 76


def seen(outcome, what):
    return re.findall(rf"^stand-in {what} (.*)", outcome.stderr, re.MULTILINE)


def test_what_the_backtracer_is_started_with(inquest, compiler, crasher):
    argv = inquest.wrap(crasher, "null_write", backtracer=compiler.build("stand_in.c"))
    with open(__file__) as inherited:
        outcome = run(argv, env={"SECRET": "hunter2"}, stdin=inherited,
                      pass_fds=[inherited.fileno()])
    assert outcome.status == -SIGSEGV
    [address] = seen(outcome, "argument")
    assert [address] == seen(outcome, "context")
    assert seen(outcome, "environment") == []
    fds = dict(line.split(" ", 1) for line in seen(outcome, "fd"))
    assert set(fds) == {"2", "4"} and fds["4"].startswith("socket:")


def test_the_hook_enforces_the_deadline(inquest, compiler, crasher):
    """The time limit is under the default deadline, so only the option can meet it."""
    argv = inquest.wrap(crasher, "null_write", deadline="200ms",
                        backtracer=compiler.build("stand_in.c", "-DHANG"))
    outcome = run(argv, timeout=4.9)
    assert outcome.status == -SIGSEGV
    assert "SIGSEGV" in outcome.stderr and "deadline" in outcome.stderr
    # run() has seen the stand-in close stderr, so it did not outlive the crash.
    assert seen(outcome, "context")


@pytest.mark.sanitized
@pytest.mark.parametrize("arguments", [[], ["orders"], ["7f3a12c0"]])
def test_the_backtracer_explains_itself(inquest, arguments):
    outcome = run([inquest.backtracer, *arguments])
    assert outcome.status == 2
    assert "inquest run" in outcome.stderr


@pytest.mark.sanitized
@pytest.mark.parametrize("message", ["hello", "context"])
@pytest.mark.parametrize("field, mention", [
    ("version", r"version 77\b"), ("size", r"\b48\b"), ("magic", "magic"), ("machine", "CPU")])
def test_a_hook_of_another_release_is_refused(inquest, compiler, message, field, mention):
    outcome = run([compiler.build("fake_hook.c"), f"{message}-{field}", inquest.backtracer])
    assert outcome.status == WIRE_EXIT_MISMATCH
    assert re.search(mention, outcome.stderr)


def test_done_is_heard_from_a_backtracer_that_left_replies_unread(crash, tmp_path):
    """The hook is held still, so that it meets the closed socket before the message."""
    script = tmp_path / "backtracer"
    script.write_text(textwrap.dedent(f"""\
        #!/usr/bin/python3
        import os, signal, socket, struct
        server, target = socket.socket(fileno=4), os.getppid()
        server.recv(1, socket.MSG_PEEK)
        os.kill(target, signal.SIGSTOP)
        while ") T " not in open(f"/proc/{{target}}/stat").read():
            pass
        server.send(struct.pack("II", {WIRE_DONE}, 0))
        server.close()
        os.write(2, b"stand-in done\\n")
        os.kill(target, signal.SIGCONT)
        """))
    script.chmod(0o755)
    outcome = crash("null_write", backtracer=script, format="json")
    assert (outcome.status, outcome.stderr) == (-SIGSEGV, "stand-in done\n")
