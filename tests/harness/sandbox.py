"""A locked-down container: not root, no capabilities, a read-only root and a seccomp filter."""

import dataclasses
import os
import tempfile

import seccomp

from .process import Process, run

NOBODY = 65534
DEBUGGER_SYSCALLS = dict.fromkeys(["ptrace", "process_vm_readv"], seccomp.KILL_PROCESS)
UNPRIVILEGED = dict(user=NOBODY, group=NOBODY, extra_groups=[]) if os.getuid() == 0 else {}
BWRAP = ["bwrap", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent",
         "--ro-bind", "/", "/", "--dev", "/dev"]

# bwrap turns a death by signal into an exit code, so the true status is taken inside.
SUPERVISOR = """
import subprocess, sys
with open(int(sys.argv[1]), "w", buffering=1) as results:
    child = subprocess.Popen(sys.argv[2:])
    print(child.pid, file=results)
    print(child.wait(), file=results)
"""


class Sandbox:
    """What runs in it must be readable by anyone: see the public_inquest fixture."""

    def __init__(self, directory):
        self.directory = directory

    def why_unavailable(self):
        outcome = run([*BWRAP, "true"], cwd=self.directory, **UNPRIVILEGED)
        return outcome.stderr if outcome.status else None

    def start(self, argv, rules=DEBUGGER_SYSCALLS, bwrap=(), **arguments):
        """`rules` maps system calls to seccomp actions; `bwrap` is more arguments for it."""
        return SandboxedProcess(argv, rules, bwrap, cwd=self.directory, **arguments)

    def run(self, argv, **arguments):
        with self.start(argv, **arguments) as process:
            return process.finish()


class SandboxedProcess(Process):
    """Its pid and its outcome are those of the program, not of bwrap."""

    def __init__(self, argv, rules, bwrap, **arguments):
        reader, writer = os.pipe()
        self._results = open(reader)
        with compile_filter(rules) as program, open(writer, "w"):
            super().__init__([*BWRAP, *bwrap, "--seccomp", program.fileno(),
                              "/usr/bin/python3", "-Ic", SUPERVISOR, writer, *argv],
                             pass_fds=[program.fileno(), writer], **UNPRIVILEGED, **arguments)
        line = self._results.readline()
        assert line, super().finish().stderr
        self.pid = int(line)

    def __exit__(self, *exception):
        self._results.close()
        super().__exit__(*exception)

    def finish(self):
        return dataclasses.replace(super().finish(), status=int(self._results.read()))


def compile_filter(rules):
    syscall_filter = seccomp.SyscallFilter(seccomp.ALLOW)
    for syscall, action in rules.items():
        syscall_filter.add_rule(action, syscall)
    program = tempfile.TemporaryFile()
    syscall_filter.export_bpf(program)
    program.seek(0)
    return program


def filter_step(directory, action, syscall, *conditions):
    """A step with which the crasher puts itself, and so the backtracer, under one seccomp rule."""
    syscall_filter = seccomp.SyscallFilter(seccomp.ALLOW)
    syscall_filter.add_rule(action, syscall, *conditions)
    with open(directory / "filter", "wb") as program:
        syscall_filter.export_bpf(program)
    return f"with_filter_from={directory / 'filter'}"


def under_filter(actions, default="ALLOW"):
    """The start of a command line that runs the rest under a filter, such as {"ptrace": "TRAP"}."""
    script = f"""import os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.{default})
for name, action in {actions}.items():
    if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
        rules.add_rule(eval(action, vars(seccomp)), name)
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])"""
    return ["/usr/bin/python3", "-Ic", script]
