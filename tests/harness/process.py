"""Runs a process with a plain environment and a time limit, and leaves nothing of it behind."""

import os
import re
import select
import signal
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property

from .machine import TIMEOUT, without_emulator_output
from .report import Report

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
SANITIZER_OUTPUT = re.compile(
    r"(Address|Leak|UndefinedBehavior)Sanitizer|(?<!panic): runtime error: ")


@dataclass
class Outcome:
    pid: int
    status: int  # the exit code, or minus the signal that killed it
    stdout: str
    stderr: str

    @cached_property
    def report(self):
        """The one JSON report on stderr."""
        return Report.only_one_in(self.stderr)

    def died_of(self, number, incomplete=False):
        """Checks that both the wait status and the report name the signal. Returns the report."""
        assert self.status == -number, self.stderr
        assert self.report.signal["number"] == number
        assert bool(self.report.incomplete) == incomplete, self.report.notes
        return self.report


class Process:
    """A context manager. `env` adds to the plain environment; the rest goes to Popen."""

    def __init__(self, argv, env=None, timeout=TIMEOUT, **popen):
        streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.child = subprocess.Popen([str(word) for word in argv], start_new_session=True,
                                      env={**ENVIRONMENT, **(env or {})}, **{**streams, **popen})
        self.pid = self.child.pid
        self._deadline = time.monotonic() + timeout
        self._exit = open(os.pidfd_open(self.child.pid), "rb", buffering=0)
        self._output = {self.child.stdout: bytearray(), self.child.stderr: bytearray()}
        self._awaited = {self._exit, *self._output} - {None}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._end_group()
        self._exit.close()
        self.child.__exit__(*exception)

    def wait_for_output(self, text="ready\n"):
        while text.encode() not in self._output[self.child.stdout]:
            assert self._awaited, f"ended without printing {text!r}:\n{self._transcript()}"
            self._advance()

    def output_so_far(self):
        return self._text(self.child.stdout)

    def send(self, number):
        os.kill(self.pid, number)

    def children(self):
        return children_of(self.pid)

    def finish(self):
        """Waits for the exit, and for every process that shares the output to close it."""
        while self._awaited:
            self._advance()
        self._end_group()
        outcome = Outcome(self.pid, self.child.returncode,
                          self._text(self.child.stdout),
                          without_emulator_output(self._text(self.child.stderr)))
        print(self._transcript())  # pytest shows it if the test fails
        assert not SANITIZER_OUTPUT.search(outcome.stderr), outcome.stderr
        return outcome

    def _advance(self):
        left = self._deadline - time.monotonic()
        assert left > 0, f"timed out:\n{self._transcript()}"
        for source in select.select(self._awaited, [], [], left)[0]:
            if source is not self._exit and (data := os.read(source.fileno(), 1 << 16)):
                self._output[source] += data
            else:
                self._awaited.remove(source)

    def _end_group(self):
        # Until the leader is reaped, no other group can have its id.
        if self.child.returncode is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def _text(self, stream):
        return self._output[stream].decode(errors="surrogateescape")

    def _transcript(self):
        output = b"".join(self._output.values()).decode(errors="backslashreplace")
        return f"$ {' '.join(self.child.args)[:500]}\n{output[:8000]}"


def children_of(pid):
    """Not every kernel has /proc/PID/task/TID/children."""
    return [int(child) for child in run(["pgrep", "--parent", pid]).stdout.split()]


def run(argv, **arguments):
    with Process(argv, **arguments) as process:
        return process.finish()


def output_of(argv, **arguments):
    """The stdout of a tool that must succeed."""
    outcome = run(argv, **arguments)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
