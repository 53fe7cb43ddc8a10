"""idle_service.c as a unit of systemd, with its output in the journal and a FIFO for stdin."""

import os
import secrets
from pathlib import Path

from harness import Outcome, output_of, run, wait_until
from harness.sandbox import NOBODY
from service import PROGRAM

CLD_EXITED = "1"


class Unit:
    """A context manager. `settings` are lines of the unit's [Service] section.

    With the text of a `drop_in`, it is left to that to preload the hook.
    """

    def __init__(self, inquest, *steps, settings, drop_in=None):
        self.name = f"idle-{secrets.token_hex(4)}.service"
        if drop_in:
            self._install(drop_in)
        argv = [PROGRAM, *steps] if drop_in else inquest.preload(PROGRAM, *steps)
        fifo = Path("/run") / f"{self.name}.stdin"
        os.mkfifo(fifo)
        self._stdin = open(fifo, "r+b", buffering=0)
        dump = f"{inquest.command} dump --format=json --deadline=100s $MAINPID"
        settings = [*settings, f"User={NOBODY}", "RemainAfterExit=yes", f"ExecReload={dump}",
                    f"SyslogIdentifier={self.name}"]
        # systemd would open the FIFO for writing too, and then its end could never be read.
        output_of(["systemd-run", f"--unit={self.name}",
                   *(f"--property={setting}" for setting in settings),
                   "sh", "-c", f'exec "$@" <{fifo}', "sh", *argv])
        wait_until(lambda: "ready" in self.journal() or self._has_ended())
        assert not self._has_ended(), self.outcome()
        self.pid = int(self._property("MainPID"))

    def _install(self, drop_in):
        """As `systemctl edit` does."""
        (folder := Path(f"/etc/systemd/system/{self.name}.d")).mkdir()
        (folder / "override.conf").write_text(drop_in)
        output_of(["systemctl", "daemon-reload"])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stdin.close()
        output_of(["systemctl", "stop", self.name])

    def dump_from_inside(self):
        """By a command that has the unit's user, cgroup and filter. Returns what it said."""
        run(["systemctl", "reload", self.name])
        output_of(["journalctl", "--sync"])
        return self.journal().removeprefix("ready\n")

    def crash(self):
        self._stdin.write(b"!")
        return self.outcome()

    def kill(self, number):
        os.kill(self.pid, number)
        return self.outcome()

    def end_unharmed(self):
        self._stdin.close()
        outcome = self.outcome()
        assert outcome.status == 0 and outcome.stderr.endswith("\n0 interruptions\n")

    def outcome(self):
        """The journal does not tell the two streams apart, so it is all in stderr."""
        wait_until(self._has_ended)
        output_of(["journalctl", "--sync"])
        sign = 1 if self._property("ExecMainCode") == CLD_EXITED else -1
        return Outcome(int(self._property("ExecMainPID")),
                       sign * int(self._property("ExecMainStatus")), "", self.journal())

    def _has_ended(self):
        return self._property("SubState") in ("exited", "failed")

    def _property(self, name):
        return output_of(["systemctl", "show", "--value", f"--property={name}", self.name]).strip()

    def journal(self):
        return output_of(["journalctl", "--all", "--output=cat", f"--identifier={self.name}"])
