"""Under a filter that kills, a healthy program runs on and a crashed one dies of its own signal."""

import random
import re
import struct
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGURG

import pytest
import seccomp

from harness import ROOT, Process, Report, elf, machine, run
from harness.sandbox import filter_step

HOOK_SOURCE = "".join(path.read_text() for path in ROOT.glob("runtime-hook/**/*.c"))
HOOK_CALLS = sorted({*re.findall(r"\bSYS[(_]([a-z]\w+)", HOOK_SOURCE), "rt_sigreturn", "recvmsg"})
BUSY_STEPS = ["with_workers=2", "after_repaired_fault", "after_blocking_everything", "on_thread"]
CRASH_SITE = r"(#0 |no backtrace: .*; SIGSEGV at pc 0x\w+).* crasher\+0x\w+"

LAUNCHER = """
import os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
for name in sys.argv[1].split():
    rules.add_rule(seccomp.KILL_PROCESS, name)
rules.load()
os.execvp(sys.argv[2], sys.argv[2:])
"""
NETWORK_IO = "socket socketpair connect sendmsg sendto recvmsg recvfrom getsockopt"


def killing(calls):
    """A command that runs the rest under a filter, which they inherit."""
    return ["/usr/bin/python3", "-Ic", LAUNCHER, calls]


def allow_only(directory, *calls):
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    for call in calls:
        rules.add_rule(seccomp.ALLOW, call)
    with open(directory / "filter", "wb") as program:
        rules.export_bpf(program)
    return f"with_filter_from={directory / 'filter'}"


@pytest.mark.parametrize("call", HOOK_CALLS)
def test_a_filter_that_kills_on_one_call(inquest, crasher, tmp_path, call):
    step = filter_step(tmp_path, seccomp.KILL_PROCESS, call)
    # The program's own futex, in pthread_join, would race with the abort.
    on_thread = ["on_thread", step] if call == "futex" else [step, "on_thread"]
    for steps in ([step, *BUSY_STEPS], [step, f"after_raising={SIGURG}"],
                  ["with_workers=2", step, "null_write"], [*on_thread, "call_abort"],
                  ["with_logging_handler=raise", step, "null_write"]):
        bare, hooked = run([crasher, *steps]), run(inquest.preload(crasher, *steps, options=""))
        assert (hooked.status, hooked.stdout) == (bare.status, bare.stdout), steps
        assert "no time" not in hooked.stderr
        if steps[0] == "with_workers=2" and call != "write":
            assert re.search(CRASH_SITE, hooked.stderr)


@pytest.mark.parametrize("more", [[], ["rt_sigreturn"], ["rt_sigreturn", "rt_sigprocmask"]],
                         ids=str)
@pytest.mark.parametrize("step, number", [
    ("null_write", SIGSEGV), ("divide_by_zero", SIGFPE), ("overflow_stack", SIGSEGV)])
def test_a_filter_that_allows_only_writing(inquest, crasher, tmp_path, more, step, number):
    steps = ["with_workers=1", allow_only(tmp_path, "write", *more), step]
    outcome = run(inquest.preload(crasher, *steps, options=""))
    assert outcome.status == -number
    assert f"(pid {outcome.pid}) crashed: {number.name} in thread {outcome.pid}" in outcome.stderr
    if more[1:] or number == SIGSEGV:
        assert f"build ID {elf.build_id(crasher)}" in outcome.stderr


@pytest.mark.parametrize("number", [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS])
def test_a_signal_that_is_sent_and_cannot_be_sent_again(inquest, crasher, tmp_path, number):
    step = allow_only(tmp_path, "write", "pause", "ppoll", "rt_sigreturn")
    with Process(inquest.preload(crasher, step, "await_signal")) as process:
        process.wait_for_output()
        process.send(number)
        outcome = process.finish()
    assert outcome.status == -number
    no_instruction_raises = [SIGABRT, SIGSYS, *machine.by_cpu(x86_64=[], aarch64=[SIGFPE])]
    assert len(Report.all_in(outcome.stderr)) == (number not in no_instruction_raises)


def test_strict_mode(inquest, crasher):
    assert run(inquest.preload(crasher, "in_strict_mode", "null_write")).status == -SIGSEGV


def test_a_filter_that_looks_at_arguments(crash, tmp_path):
    step = filter_step(tmp_path, seccomp.KILL_PROCESS, "write", seccomp.Arg(0, seccomp.EQ, 77))
    assert "main" in crash(step, "null_write").died_of(SIGSEGV).crashed.functions


def test_a_filter_that_the_kernel_turns_down_does_not_count(crash, tmp_path):
    (tmp_path / "filter").write_bytes(struct.pack("HBBI", 0xffff, 0, 0, 0))
    report = crash(f"after_failing_to_filter={tmp_path / 'filter'}", "null_write").died_of(SIGSEGV)
    assert report.crashed.functions[0] == "null_write"


def random_filter(seed):
    """It allows every call but uname, and decides on that by a calculation."""
    chance = random.Random(seed)
    uname = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "uname")
    steps = [(0x20, 0, 0, 0), (0x15, 1, 0, uname), (0x06, 0, 0, seccomp.ALLOW),
             (0x01, 0, 0, chance.randrange(1, 32)), (0x02, 0, 0, 3), (0x03, 0, 0, 5)]
    for _ in range(12):
        operation = chance.choice([0x00, 0x10, 0x20, 0x30, 0x40, 0x50, 0x60, 0x70, 0xa0])
        constant = chance.randrange(1, 32 if operation in (0x30, 0x60, 0x70) else 1 << 32)
        steps.append(chance.choice([
            (0x04 | operation, 0, 0, constant), (0x04 | operation, 0, 0, constant),
            (0x0c | operation, 0, 0, 0), (0x84, 0, 0, 0), (0x60, 0, 0, 3), (0x61, 0, 0, 5),
            (0x80, 0, 0, 0), (0x87, 0, 0, 0), (0x20, 0, 0, 4), (0x05, 0, 0, 0)]))
    condition = chance.choice([(0x45, 1 << chance.randrange(8)), (0x25, 1 << 20), (0x3d, 0)])
    steps += [(condition[0], 0, 2, condition[1]), (0x00, 0, 0, seccomp.ALLOW), (0x16, 0, 0, 0),
              (0x06, 0, 0, seccomp.KILL_PROCESS)]
    return b"".join(struct.pack("HBBI", *step[:3], step[3] % (1 << 32)) for step in steps)


def test_filters_are_read_as_the_kernel_reads_them(inquest, crasher, tmp_path):
    verdicts = set()
    for seed in range(60):
        (tmp_path / "filter").write_bytes(random_filter(seed))
        step = f"with_filter_from={tmp_path / 'filter'}"
        is_allowed = {0: True, -SIGSYS: False}[run([crasher, step, "call_uname"]).status]
        outcome = run(inquest.wrap(crasher, step, "null_write", format="json", symbolicate="off"))
        assert bool(outcome.died_of(SIGSEGV).hostname) == is_allowed, seed
        verdicts.add(is_allowed)
    assert verdicts == {True, False}


@pytest.mark.parametrize("calls", [
    NETWORK_IO, "setitimer", "rt_tgsigqueueinfo", "close_range", "getdents64", "uname", "ppoll"])
def test_an_inherited_filter(inquest, crasher, tmp_path, calls):
    """A child that tries the calls must leave no core of its own."""
    argv = inquest.preload(crasher, "with_workers=2", "null_write", options="")
    outcome = run(["prlimit", "--core=unlimited", *killing(calls), *argv], cwd=tmp_path)
    assert outcome.status == -SIGSEGV
    assert re.search(CRASH_SITE, outcome.stderr)
    assert ("cannot make a socket" in outcome.stderr) == (calls == NETWORK_IO)
    assert len(list(tmp_path.iterdir())) <= 1


@pytest.mark.parametrize("calls", [
    "sigaltstack", "madvise", "gettid", "getpid", "prctl", "clone", "wait4", "readlink readlinkat",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "clock_gettime"])
@pytest.mark.parametrize("steps", [[], ["null_write"]], ids=["healthy", "crashed"])
def test_a_filter_that_a_hooked_program_installs_before_its_exec(inquest, crasher, calls, steps):
    argv = [*killing(calls), crasher, *steps]
    bare, hooked = run(argv), run(inquest.preload(*argv, options=""))
    assert (hooked.status, hooked.stdout) == (bare.status, bare.stdout)
    assert bare.status == (-SIGSEGV if steps else 0)


def test_a_filter_from_libseccomp_costs_no_report(inquest):
    """It first asks for strict mode in a way that must fail, to see what the kernel has."""
    script = ("import os, seccomp; rules = seccomp.SyscallFilter(seccomp.ALLOW);"
              "rules.add_rule(seccomp.KILL_PROCESS, 'reboot'); rules.load(); os.abort()")
    report = run(inquest.preload("/usr/bin/python3", "-Ic", script)).died_of(SIGABRT)
    assert "abort" in report.crashed.functions


def test_a_mild_filter_leaves_the_environment_alone(inquest):
    outcome = run(inquest.preload(*killing(NETWORK_IO), "/usr/bin/env"))
    assert re.findall(r"^INQUEST\w*", outcome.stdout, re.MULTILINE) == ["INQUEST"]
