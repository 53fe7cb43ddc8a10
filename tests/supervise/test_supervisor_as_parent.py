"""The supervisor and its child look like one process, and tracing shows as little as it can."""

import fcntl
import os
import select
import shutil
import subprocess
import tempfile
import termios
import time
from pathlib import Path
from signal import (SIGABRT, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP,
                    SIGUSR1, SIGUSR2, SIGWINCH)

import pytest

from harness import Process, Report, run, wait_until
from harness.machine import TIMEOUT
from harness.sandbox import under_filter
from supervising import program, status_of, supervised  # noqa: F401

# flake8: noqa: F811


def told(number, sender=None):
    return f"signal {number:d} from {os.getpid() if sender is None else sender}\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once_with_its_sender(supervised, send):
    expected = "ready\n"
    with Process(supervised("tell_signals", "ready", "read_line"), stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        for number in SIGHUP, SIGINT, SIGUSR1, SIGTERM, SIGWINCH:
            send(process.pid, number)
            expected += told(number)
            process.wait_for_output(expected)
        process.send(SIGUSR2)
        process.wait_for_output(told(SIGUSR2))
        process.child.stdin.close()
        assert process.finish().stdout == expected + told(SIGUSR2)


def test_a_signal_to_each_process_arrives_once(supervised):
    """As systemd stops a service. The two sendings count as one if they are close in time."""
    with Process(supervised("tell_signals", "ready", "read_line"), stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        child, = process.children()
        began = time.monotonic()
        process.send(SIGTERM)
        process.wait_for_output(told(SIGTERM))
        os.kill(child, SIGTERM)
        process.child.stdin.close()
        count = process.finish().stdout.count(told(SIGTERM))
        assert count == 1 or (count == 2 and time.monotonic() - began > 0.1)


def test_it_ends_as_the_child_does(supervised):
    with Process(supervised("ready", "idle")) as process:
        process.wait_for_output()
        process.send(SIGTERM)
        outcome = process.finish()
    assert (outcome.status, outcome.stderr) == (-SIGTERM, "")


def test_a_forwarded_signal_is_reported_as_its_senders(supervised):
    with Process(supervised("ready", "idle")) as process:
        process.wait_for_output()
        process.send(SIGABRT)
        report = process.finish().died_of(SIGABRT)
    assert (report.cause.kind, report.signal.sender["pid"]) == ("sent-signal", os.getpid())


def test_a_missing_program(inquest):
    outcome = run(inquest.wrap("no-such-program", supervise="yes"))
    assert outcome.status == 127 and "cannot run no-such-program" in outcome.stderr


def test_the_child_inherits_what_the_supervisor_did(inquest):
    script = 'grep -E "^Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd; ulimit -n'
    start = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR1"]
    plain, under = (run([*start, *inquest.wrap("bash", "-c", script, supervise=value)]).stdout
                    for value in ("no", "yes"))
    assert "SigBlk" in plain and under == plain


def test_socket_activation(inquest):
    argv = inquest.wrap("sh", "-c", 'test "$LISTEN_PID" = $$', supervise="yes")
    assert run(["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh", *argv]).status == 0


def test_a_closed_stdout_is_closed(supervised):
    with Process(supervised("close_output", "idle")) as process:
        assert select.select([process.child.stdout], [], [], TIMEOUT)[0]
        assert process.child.stdout.read() == b""


SHELL = ["bash", "--norc", "--noediting", "+o", "history", "-i"]


class Terminal:
    """An interactive shell."""

    def __init__(self, master):
        self.master, self.unread = master, b""

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], TIMEOUT)[0], self.unread
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@pytest.fixture
def terminal():
    master, slave = os.openpty()
    with Process(SHELL, stdin=slave, stdout=slave, stderr=slave, env={"PS1": "prompt> "},
                 preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)):
        yield Terminal(master)
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("first", [[], ["own_group"]])
def test_job_control(supervised, terminal, first):
    command = supervised(*first, "threads", "tell_signals", "ready", "read_line", "exit_2")
    terminal.type(" ".join(map(str, command)) + "\n")
    terminal.expect("ready\r\n")
    terminal.type("\x03")
    terminal.expect("signal 2 from 0")
    terminal.type("\x1a")
    assert "signal 2" not in terminal.expect("Stopped")
    terminal.expect("prompt> ")
    terminal.type("set -b; bg\n")
    terminal.expect("Stopped")  # it has read the terminal
    terminal.type("fg; echo status $?\n\n")
    terminal.expect("status 2")


def test_a_suspended_shell_gets_its_terminal_back(inquest, terminal):
    terminal.type(" ".join(map(str, inquest.wrap(*SHELL, supervise="yes"))) + "\nsuspend\n")
    terminal.expect("Stopped")
    terminal.type("fg; echo status $?.\nexit 5\n")
    terminal.expect("status 5.")


def test_ctrl_c_reaches_a_child_that_has_left_the_group(inquest):
    master, slave = os.openpty()
    argv = inquest.wrap("timeout", "1000", "sh", "-c", "echo ready; exec sleep 1000",
                        supervise="yes")
    with Process(argv, stdin=slave,
                 preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as process:
        process.wait_for_output()
        Terminal(master).type("\x03")
        assert process.finish().status in (-SIGINT, 128 + SIGINT)
    os.close(master)
    os.close(slave)


def test_the_child_alone_is_stopped_and_continued(supervised):
    with Process(supervised("ready", "read_line", "exit_2"), stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        child, = process.children()
        os.kill(child, SIGSTOP)
        wait_until(lambda: status_of(child, "State") == "t")
        os.kill(child, SIGCONT)
        process.child.stdin.close()
        assert process.finish().status == 2


@pytest.mark.parametrize("number, status", [(SIGCONT, 2), (SIGKILL, -SIGKILL)])
def test_a_stopped_supervisor_wakes_for_its_child(supervised, number, status):
    # In a session of its own the group would be an orphan, which SIGTSTP does not stop.
    with subprocess.Popen(supervised("ready", "read_line", "exit_2"), process_group=0,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            child = int(run(["pgrep", "--parent", job.pid]).stdout)
            job.send_signal(SIGTSTP)
            wait_until(lambda: status_of(job.pid, "State") == "T")
            os.kill(child, number)
            job.stdin.close()
            assert job.wait(TIMEOUT) == status
        finally:
            if job.returncode is None:
                os.killpg(job.pid, SIGKILL)


def test_the_program_outlives_a_killed_supervisor(supervised):
    with Process(supervised("ready", "read_line", "threads", "probe", "ready"),
                 stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        process.send(SIGKILL)
        process.child.stdin.close()
        assert process.finish().stdout == "ready\nready\n"


def test_a_daemon_outlives_the_child(supervised):
    with Process(supervised("in_daemon", "read_line", "threads", "ready"),
                 stdin=subprocess.PIPE) as process:
        wait_until(lambda: status_of(process.pid, "State") == "Z")
        process.child.stdin.close()
        outcome = process.finish()
    assert (outcome.status, outcome.stdout) == (7, "ready\n")


@pytest.fixture
def namespace():
    namespace = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if run([*namespace, "true"]).status:
        pytest.skip("no PID namespace can be made here")
    return namespace


def test_kill_1_reaches_the_program(inquest, namespace):
    argv = inquest.wrap("sh", "-c", "kill 1; exec sleep 1000", supervise="yes")
    assert run([*namespace, *argv]).status == 128 + SIGTERM


def test_as_pid_1(inquest, program, namespace):
    script = f"""orphan=$(sh -c 'true & echo $!')
        while test -e /proc/$orphan; do sleep 0.01; done; exec {program()} fault"""
    outcome = run([*namespace, *inquest.wrap("sh", "-c", script, supervise="yes", format="json")])
    assert outcome.status == 128 + SIGSEGV
    assert outcome.report.crashed.functions[0] == "fault"


@pytest.mark.parametrize("steps, result", [([], "timed out"), (["tell_signals"], "interrupted")])
def test_an_ignored_signal_interrupts_nothing(supervised, steps, result):
    with Process(supervised(*steps, "ready", "wait_for_events", "read_line"),
                 stdin=subprocess.PIPE) as process:
        process.wait_for_output()
        child, = process.children()
        # They keep coming, and the timeout must still run out.
        wait_until(lambda: os.kill(child, SIGWINCH) or
                   Path(f"/proc/{child}/syscall").read_text().split()[1:2] == ["0x0"])
        process.child.stdin.close()
        assert result + "\n" in process.finish().stdout


@pytest.mark.parametrize("action", ["ERRNO(1)", "KILL_PROCESS"])
def test_where_tracing_is_refused(supervised, action):
    refusing = under_filter({"ptrace": action})
    outcome = run([*refusing, *supervised("fault", kind="dynamic")])
    assert "seccomp filter forbids ptrace; it runs with the hook alone" in outcome.stderr
    assert outcome.died_of(SIGSEGV).crashed.functions[0] == "fault"
    assert "will get no report" in run([*refusing, *supervised()]).stderr


def test_a_set_uid_program_keeps_its_privilege(inquest):
    if os.geteuid() != 0:
        pytest.skip("only root can make a program that is another user's")
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o750)
        os.chown(directory, 0, 54321)
        privileged = shutil.copy(shutil.which("id"), directory)
        os.chown(privileged, 54322, 0)
        os.chmod(privileged, 0o4755)
        # The capability lets that user reach a build that is in root's home.
        user = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups",
                "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        if run([*user, privileged, "-u"]).stdout != "54322\n":
            pytest.skip("set-uid has no effect here, or the user cannot be changed")
        outcome = run([*user, *inquest.wrap(privileged, "-u", supervise="yes")])
    assert (outcome.status, outcome.stdout) == (0, "54322\n")
    assert "is set-uid, which tracing would undo" in outcome.stderr


def test_a_leak_check_still_works(inquest, compiler):
    checked = compiler.build("supervise/supervised.c", "-fsanitize=leak")
    outcome = run(inquest.wrap(checked, "ready", supervise="yes"))
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "ready\n", "")


@pytest.mark.parametrize("kind", ["dynamic", "static"])
def test_a_dump(supervised, inquest, kind):
    with Process(supervised("threads", "ready", "idle", kind=kind)) as process:
        process.wait_for_output()
        child, = process.children()
        wait_until(lambda: all(status_of(tid, "State") == "S"
                               for tid in os.listdir(f"/proc/{child}/task")))
        outcome = run([inquest.command, "dump", "--format=json", child])
        assert len(Report.only_one_in(outcome.stdout).threads_in("meet_and_run")) == 3
