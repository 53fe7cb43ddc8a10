"""Namespaces in which stock servers find their users and directories, and can reach nothing."""

import os
import pwd
import subprocess
from pathlib import Path

from .inquest import Inquest
from .process import Process, children_of, output_of, run
from .programs import ROOT

USERS = 1000


class PrivateHost(Process):
    """A context manager, whose end kills all that runs in it. Process ids in it are its own."""

    def __init__(self, unpacked, inquest):
        super().__init__(["unshare", "--user", "sh", "-c", 'echo unshared; read _; exec "$@"', "sh",
                          "unshare", "--mount", ROOT / "tests/servers/private-host", unpacked,
                          inquest.prefix], stdin=subprocess.PIPE, bufsize=0, timeout=300)
        try:
            self.wait_for_output("unshared\n")
            map_users(self.pid)
            self.child.stdin.write(b"\n")
            self.wait_for_output()
        except BaseException:
            self.__exit__(None, None, None)
            raise
        self.inquest = Inquest("/inquest")
        [self._init] = children_of(self.pid)

    def command(self, *argv, user=None):
        """The command line that runs it there. nsenter dies of the signal that its child did."""
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        return ["nsenter", f"--target={self._init}", "--user", "--mount", "--net", "--pid", "--ipc",
                "--uts", *become, *argv]

    def run(self, *argv, user=None):
        return run(self.command(*argv, user=user))

    def output_of(self, *argv, user=None):
        return output_of(self.command(*argv, user=user))

    def path(self, name):
        return Path(f"/proc/{self._init}/root{name}")

    def processes_titled(self, pattern):
        return [int(pid) for pid in self.run("pgrep", "--full", f"^{pattern}").stdout.split()]

    def signal(self, pid, number):
        self.output_of("kill", f"-{int(number)}", pid)

    def stat(self, pid):
        """The fields that follow the name: the state is first, and a zombie's wait status last."""
        return self.path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def first_subordinate_id(kind):
    table = Path(f"/etc/sub{kind}")
    names = str(os.getuid()), pwd.getpwuid(os.getuid()).pw_name
    rows = [line.split(":") for line in table.read_text().split()] if table.exists() else []
    return next((int(row[1]) for row in rows if row[0] in names), None)


def map_users(pid):
    for kind, own in ("uid", os.getuid()), ("gid", os.getgid()):
        if os.getuid() == 0:
            Path(f"/proc/{pid}/{kind}_map").write_text(f"0 0 {USERS}")
        else:
            output_of([f"new{kind}map", pid, 0, own, 1, 1, first_subordinate_id(kind), USERS - 1])


def why_unavailable(unpacked):
    """Tries the kernel without our own scripts, so that a fault in those is never a skip."""
    if not unpacked.exists():
        return "`make stock-servers` has not unpacked the servers"
    if os.getuid() != 0 and not (first_subordinate_id("uid") and first_subordinate_id("gid")):
        return "the servers need several users, and so ranges in /etc/subuid and /etc/subgid"
    outcome = run(["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc",
                   "mount", "-t", "overlay", "-o", f"lowerdir={unpacked}:/usr", "overlay", "/usr"])
    if outcome.status:
        return f"the servers need user namespaces, with overlayfs and /proc: {outcome.stderr}"
    return None
