"""A process that stays alive to be dumped: programs/living.c, or anything else that says ready."""

import re
import subprocess
from pathlib import Path

import pytest

from .process import Process, run, wait_until
from .report import Report

# Keywords for the `living` fixture. The command signals the hook only where it cannot trace.
WAYS = {"traced": {}, "asked": {"asked": True}, "unhooked": {"hook": None}}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
hooked_ways = pytest.mark.parametrize("way", list(WAYS.values())[:2], ids=list(WAYS)[:2])


class Living(Process):
    """`asker` is a command line that runs each `inquest dump` or `inquest heap` of it."""

    def __init__(self, inquest, argv, asker=(), **arguments):
        super().__init__(argv, stdin=subprocess.PIPE, **arguments)
        self.inquest = inquest
        self.asker = asker
        self.pid_for_asker = None  # if that is in another PID namespace

    def dump_command(self, *flags):
        return [*self.asker, self.inquest.command, "dump", *flags, self.pid_for_asker or self.pid]

    def heap_command(self, *flags):
        return [*self.asker, self.inquest.command, "heap", *flags, self.pid_for_asker or self.pid]

    def dump(self, *flags, through=(), **arguments):
        """The Report. `through` is a command line that runs the command."""
        outcome = run([*through, *self.dump_command("--format=json", *flags)], **arguments)
        assert (outcome.status, outcome.stderr) == (0, "")
        return Report.only_one_in(outcome.stdout)

    def refusal(self, *flags, through=(), **arguments):
        outcome = run([*through, *self.dump_command(*flags)], **arguments)
        assert (outcome.status, outcome.stdout) == (1, "")
        pid = self.pid_for_asker or self.pid
        assert outcome.stderr.startswith(f"inquest: cannot dump process {pid}: ")
        return outcome.stderr

    def status(self, label, tid=None):
        text = Path(f"/proc/{tid or self.pid}/status").read_text(errors="replace")
        return re.search(rf"^{label}:\s+(\S+)", text, re.MULTILINE)[1]

    def tids(self):
        return sorted(int(path.name) for path in Path(f"/proc/{self.pid}/task").iterdir())

    def wait_for_states(self, letters):
        wait_until(lambda: all(self.status("State", tid) in letters for tid in self.tids()))

    def wakeups(self):
        """Any signal that is handled, and any ptrace stop, adds to it."""
        return sum(int(self.status("voluntary_ctxt_switches", tid)) for tid in self.tids())

    def end_unharmed(self):
        """Checks that it still runs, and that no handler of its own saw a signal."""
        self.child.stdin.close()
        outcome = self.finish()
        assert outcome.status == 0 and "\n0 signals" in outcome.stdout
        return outcome
