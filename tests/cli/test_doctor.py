"""`inquest doctor`: a healthy setup, and each thing that it can find wrong."""

import errno
import os
import pty
import re
import resource
import signal

import pytest
import seccomp

from harness import ROOT, output_of, run

CLONE_VFORK = 0x4000


def doctor(inquest, *flags, before=(), **arguments):
    return run([*before, inquest.command, "doctor", *flags], **arguments)


def expect(outcome, label, problem, fix=""):
    """Checks one finding, the fix under it, and the status that goes with its label."""
    pattern = rf"^{label} .*{problem}.*" + (rf"\n +fix: .*{fix}" if fix else "")
    assert re.search(pattern, outcome.stdout, re.MULTILINE), outcome.stdout
    assert outcome.status == (label == "FAILED")


def patch(path, old, new):
    contents = path.read_bytes()
    assert old.encode() in contents
    path.write_bytes(contents.replace(old.encode(), new.encode()))


@pytest.mark.sanitized
def test_healthy(public_inquest):
    outcome = doctor(public_inquest)
    expect(outcome, "ok", "stack of every thread")
    expect(outcome, "ok", "abort in a thread that blocks its signals")
    assert not re.search("warning|FAILED", outcome.stdout) and outcome.stderr == ""


@pytest.mark.parametrize("destination", [".", "log"])
def test_leaves_no_core_and_no_report(inquest, tmp_path, destination):
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    outcome = doctor(inquest, before=["prlimit", f"--core={hard}"], cwd=tmp_path,
                     env={"INQUEST": f"output-to={destination},threads=crashed"})
    expect(outcome, "ok", "stack of every thread")
    assert list(tmp_path.iterdir()) == []


def test_a_libc_whose_abort_leaves_its_signal_blocked(public_inquest):
    trial = public_inquest.prefix / "libexec/inquest/inquest-trial"
    trial.unlink()
    source = ROOT / "backtracer/cli/doctor/trial_child/main.c"
    output_of(["musl-gcc", source, "-o", f"{trial}-musl"])
    expect(doctor(public_inquest), "ok", "abort in a thread that blocks its signals")
    expect(doctor(public_inquest, "--unblock=no"), "warning", "abort .* gets no report", "unblock")


def test_with_sigchld_ignored(inquest):
    expect(doctor(inquest, before=["env", "--ignore-signal=CHLD"]), "ok", "every thread")


@pytest.mark.parametrize("part", ["hook", "backtracer"])
class TestDamagedInstallation:
    def test_missing(self, public_inquest, part):
        getattr(public_inquest, part).unlink()
        expect(doctor(public_inquest), "FAILED", f"the {part}, .*No such file", "install")

    def test_not_a_program(self, public_inquest, part):
        getattr(public_inquest, part).write_text("text " * 100)
        expect(doctor(public_inquest), "FAILED", "(be preloaded|not an executable)", "install")

    def test_closed_to_other_users(self, public_inquest, part):
        directory = getattr(public_inquest, part).parent
        directory.chmod(0o750)
        expect(doctor(public_inquest), "warning", f"other users .*{part}.*{directory}", "chmod")

    def test_another_release(self, public_inquest, part):
        version = output_of([public_inquest.command, "--version"]).split()[1]
        other = re.sub(r"\d", "9", version)
        patch(getattr(public_inquest, part), version, other)
        expect(doctor(public_inquest), "warning", f"{part} is release {other}", "one release")

    def test_lacking_a_library(self, public_inquest, part):
        patch(getattr(public_inquest, part), "libc.so.6", "libq.so.6")
        expect(doctor(public_inquest), "FAILED", "libq.so.6", "install that library")


def test_backtracer_not_executable(public_inquest):
    public_inquest.backtracer.chmod(0o644)
    expect(doctor(public_inquest), "FAILED", "cannot execute the backtracer", "chmod")


@pytest.mark.parametrize("entry", ["/nonexistent/libinquest.so", "libinquest-absent.so"])
def test_inherited_preload_is_missing(inquest, entry):
    outcome = doctor(inquest, env={"LD_PRELOAD": f"libm.so.6 {entry}"})
    expect(outcome, "FAILED", f"LD_PRELOAD names {entry}", "full path")


def test_inherited_preload_is_there(inquest):
    expect(doctor(inquest, env={"LD_PRELOAD": str(inquest.hook)}), "ok", "every thread")


def test_max_memory_too_small(inquest):
    expect(doctor(inquest, "--max-memory=1"), "warning", "symbols-memory", "max-memory=")


def test_bad_option(inquest):
    outcome = doctor(inquest, env={"INQUEST": "treads=all"})
    assert outcome.status == 2 and re.search("INQUEST.*treads.*threads", outcome.stderr)


@pytest.mark.parametrize("value", ["no", "tty"])
def test_turned_off(inquest, value):
    outcome = doctor(inquest, env={"INQUEST": f"enable={value}"})
    expect(outcome, "FAILED", f"enable={value}", "INQUEST")


def test_on_for_a_terminal_only(inquest):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        expect(doctor(inquest, "--enable=tty", stderr=theirs), "warning", "not for a service")


def test_signal_left_out(inquest):
    outcome = doctor(inquest, "--signals=ABRT")
    expect(outcome, "warning", "left out.*SIGSEGV", "signals=")
    expect(outcome, "ok", "stack of every thread")


def test_signal_inherited_ignored(inquest):
    ignoring = ["env", "--ignore-signal=ABRT"]
    expect(doctor(inquest, before=ignoring), "warning", "ignored.*SIGABRT", "default-signal")
    expect(doctor(inquest, "--signals=ABRT", before=ignoring), "FAILED", "no signal")


@pytest.mark.sanitized
@pytest.mark.parametrize("destination", ["absent/log", "absent/", "/dev/null/log"])
def test_output_unwritable(inquest, tmp_path, destination):
    outcome = doctor(inquest, f"--output-to={destination}", cwd=tmp_path)
    expect(outcome, "FAILED", f"cannot write.*{destination}", "output-to")


def test_output_read_only(public_inquest, sandbox):
    outcome = sandbox.run([public_inquest.command, "doctor", "--output-to=/var"])
    expect(outcome, "FAILED", "cannot write reports to /var", "output-to")


def test_no_proc(public_inquest, sandbox):
    outcome = sandbox.run([public_inquest.command, "doctor"], bwrap=["--tmpfs", "/proc"])
    expect(outcome, "warning", "no-proc", "mount /proc")


def test_no_debug_info_for_libc(public_inquest, sandbox):
    hide = ["--tmpfs", "/usr/lib/debug"] if os.path.isdir("/usr/lib/debug") else []
    outcome = sandbox.run([public_inquest.command, "doctor"], bwrap=hide)
    expect(outcome, "advice", "libc has no debug info", "libc6-dbg")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become a user with no other process")
@pytest.mark.parametrize("limit, label, problem", [
    (1, "FAILED", "cannot start a test child"),
    (2, "FAILED", "cannot start a thread"),
    (3, "FAILED", "process limit reached"),
    (4, "warning", "symbols-no-worker"),
])
def test_process_limit(public_inquest, limit, label, problem):
    outcome = doctor(public_inquest, before=["prlimit", f"--nproc={limit}"], cwd="/",
                     user=10_000_000 + os.getpid())
    expect(outcome, label, problem, "ulimit -Hu")


def filtered(action, syscall, *conditions):
    def load():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        rules.add_rule(action, syscall, *conditions)
        rules.load()
    return load


@pytest.mark.parametrize("action", [seccomp.ERRNO(errno.EPERM), seccomp.KILL_PROCESS],
                         ids=["refuse", "kill"])
class TestSeccomp:
    def test_clone(self, inquest, action):
        like_the_hook = seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_VFORK, CLONE_VFORK)
        outcome = doctor(inquest, preexec_fn=filtered(action, "clone", like_the_hook))
        expect(outcome, "FAILED", "", "seccomp")

    def test_exec(self, inquest, action):
        # Given a descriptor, Python starts the doctor itself with execveat.
        script = ("import os, sys, seccomp; rules = seccomp.SyscallFilter(seccomp.ALLOW);"
                  f"rules.add_rule({action}, 'execve'); rules.load();"
                  "os.execve(os.open(sys.argv[1], os.O_RDONLY), sys.argv[1:], {})")
        expect(doctor(inquest, before=["/usr/bin/python3", "-c", script]), "FAILED", "", "seccomp")


def test_seccomp_kills_the_doctor_itself(inquest):
    outcome = doctor(inquest, preexec_fn=filtered(seccomp.KILL_PROCESS, "clone"))
    assert outcome.status == -signal.SIGSYS
    assert re.search("seccomp.*allow clone", outcome.stdout.splitlines()[-1])


def test_threads_cannot_be_stopped(inquest):
    outcome = doctor(inquest, before=["prlimit", "--sigpending=0"])
    expect(outcome, "warning", "thread-not-stopped", "ulimit -i")


def test_deadline_too_short(inquest, tmp_path):
    slow = tmp_path / "slow"
    slow.write_text(f'#!/bin/bash\n/bin/sleep 0.1\nexec {inquest.backtracer} "$@"\n')
    slow.chmod(0o755)
    outcome = doctor(inquest, f"--backtracer={slow}", "--deadline=20ms")
    assert re.search("^(warning|FAILED).*\n +fix: .*deadline=", outcome.stdout, re.MULTILINE)
    assert outcome.status == ("FAILED" in outcome.stdout)


def test_a_debug_dir_that_is_not_there(inquest, tmp_path):
    outcome = doctor(inquest, f"--debug-dir={tmp_path}/biulds")
    expect(outcome, "warning", "biulds: No such file", "debug-dir")
    expect(outcome, "advice", "libc has no debug info", "keep /usr/lib/debug in debug-dir")
