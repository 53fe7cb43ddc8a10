"""Neither a seccomp filter nor a memory limit makes a dump kill."""

import os
import re
import signal
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, Process, output_of, run, wait_until
from harness.living import hooked_ways
from harness.sandbox import under_filter
from test_dump_access import assert_left_alone
from symbols.test_memory_budget import MIB, v2

# Of what Docker's default profile refuses, the calls that are anywhere near our business.
DOCKER = dict.fromkeys(["ptrace", "process_vm_readv", "setns", "unshare", "kcmp", "pidfd_getfd",
                        "perf_event_open", "bpf", "mount"], "ERRNO(1)") | {"clone3": "ERRNO(38)"}


def systemd_group(name):
    lines = output_of(["systemd-analyze", "syscall-filter", name]).split("\n")[1:]
    words = [word for word in map(str.strip, lines) if word and not word.startswith("#")]
    return {call for word in words for call in (systemd_group(word) if word[0] == "@" else [word])}


FILTERS = {
    "docker": lambda: under_filter(DOCKER),
    "system-service": lambda: under_filter(
        dict.fromkeys(systemd_group("@system-service"), "ALLOW"), "KILL_PROCESS"),
    "no-network": lambda: under_filter(dict.fromkeys(systemd_group("@network-io"), "KILL_PROCESS")),
}


@pytest.fixture
def contained(living):
    """Starts a process as a container's runtime does. Its commands enter as with `docker exec`."""
    user = [] if os.getuid() == 0 else ["--user", "--map-root-user"]
    enter = ["--user", "--preserve-credentials"] if user else []
    unshare = ["unshare", *user, "--pid", "--mount-proc", "--kill-child"]
    if refusal := run([*unshare, "true"]).stderr:
        pytest.skip(f"no PID namespace: {refusal}")

    def start(*steps, through):
        process = living(*steps, through=[*unshare, *through])
        process.pid, = process.children()
        process.pid_for_asker = 1
        process.asker = ["nsenter", f"--target={process.pid}", *enter, "--pid", "--mount", "--wd=.",
                         *through]
        process.wait_for_states("S")
        return process
    return start


@pytest.mark.parametrize("name", FILTERS)
def test_filtered_process_is_traced_from_outside(living, name):
    process = living("deadlock", "napper", rests=False, through=FILTERS[name]())
    assert process.dump().threads_in("nap")
    assert "Heap: " in output_of(process.heap_command())
    process.end_unharmed()


@pytest.mark.parametrize("name", FILTERS)
def test_filtered_process_is_dumped_from_inside(contained, name):
    process = contained("deadlock", through=FILTERS[name]())
    report = process.dump()
    assert report.cause.kind == "deadlock" and not report.incomplete
    assert "Heap: " in output_of(process.heap_command())
    process.end_unharmed()


def test_filter_that_is_not_ours_is_not_risked(living):
    process = living(through=[*under_filter({"acct": "TRAP"}), *FILTERS["no-network"]()],
                     asked=True)
    assert_left_alone(process, "its seccomp filter might kill it")


def test_as_many_filters_from_another_source_are_not_risked(living):
    process = living("napper", rests=False,
                     through=under_filter({"restart_syscall": "KILL_PROCESS"}))
    refusal = process.refusal(through=under_filter({"ptrace": "ERRNO(1)"}))
    assert "its seccomp filter might kill it" in refusal
    process.end_unharmed()


@pytest.mark.parametrize("action", ["KILL_PROCESS", "KILL", "TRAP"])
@pytest.mark.parametrize("call", ["socket", "connect", "socketpair", "setitimer"])
def test_shared_filter_that_would_kill(contained, tmp_path, call, action):
    through = under_filter({"ptrace": action, call: action})
    process = contained(through=through)
    if os.getuid() == 0:
        process.asker = ["prlimit", "--core=unlimited:", *process.asker]
    assert_left_alone(process, f"kills for {call},", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("action", ["KILL_PROCESS", "TRAP"])
def test_filter_that_kills_for_a_detail_costs_only_that(contained, action):
    process = contained("receiver", through=under_filter(
        dict.fromkeys(["ptrace", "getrusage", "getxattr", "statx"], action)))
    report = process.dump()
    waits = [thread.blocked_on for thread in report.threads if thread.blocked_on]
    assert [wait.type for wait in waits if wait.kind == "socket"] == [None]
    assert not report.incomplete
    process.end_unharmed()


def test_command_that_may_start_no_thread(living):
    through = under_filter({"clone3": "KILL_PROCESS"})
    assert "forbids the thread" in living("idler", hook=None).refusal(through=through)
    process = living("idler")
    assert process.dump(through=through).threads_in("idle")
    process.end_unharmed()


def test_every_call_of_a_request_is_tried_first(living, tmp_path):
    def calls_in(path):
        return set(re.findall(r"^\d+ +(\w+)\(", path.read_text(), re.MULTILINE))

    process = living("deadlock", "idler", "receiver", asked=True)
    with Process(["strace", "-f", "-o", tmp_path / "dump", "-p", process.pid]) as strace:
        wait_until(lambda: all(process.status("TracerPid", tid) != "0" for tid in process.tids()))
        process.wait_for_states("S")
        process.dump()
        output_of(process.heap_command())
        strace.send(signal.SIGINT)
        strace.finish()
    # The command has lived through these by the time that it signals.
    run(["strace", "-f", "-o", tmp_path / "own", *living(hook=None, asked=True).dump_command()])
    # Those of the other files are tried one by one, and any that would kill is done without.
    sources = [(ROOT / "backtracer/target" / name).read_text()
               for name in ("request/request_safety.c", "request/request_channel.c",
                            "activity/descriptors.c")]
    tried = set(re.findall(r"(?:FAILING|TRIAL_CALL)\((\w+)", "".join(sources)))
    tried |= {"clone3", "exit"}  # by starting a thread, in helper_thread.c
    made_by_the_program = {"pause"}
    assert "execve" in calls_in(tmp_path / "dump")
    untried = sorted(calls_in(tmp_path / "dump") - tried - calls_in(tmp_path / "own")
                     - made_by_the_program - {"rt_sigreturn"})
    assert untried == []


@pytest.fixture
def with_headroom(sandbox):
    """The start of a command line for which the cgroup files say that so much is to spare."""
    def start_of_line(size):
        root = Path(tempfile.mkdtemp(dir=sandbox.directory))
        files = {**v2(".", 1024 * MIB - size, 1024 * MIB),
                 "memory/memory.limit_in_bytes": 1024 * MIB,
                 "memory/memory.usage_in_bytes": 1024 * MIB - size}
        (root / "memory").mkdir()
        for name, content in files.items():
            (root / name).write_text(f"{content}\n")
        return ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] * bool(os.getuid())),
                "sh", "-c", f'mount --bind {root} /sys/fs/cgroup && exec "$@"', "sh"]
    return start_of_line


def test_command_refuses_with_nothing_to_spare(living, with_headroom):
    assert_left_alone(living(), "too little memory to spare", through=with_headroom(MIB))


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("spare", [4, 16, 64])
def test_traced_heap_keeps_within_what_is_to_spare(living, with_headroom, tmp_path, spare, form):
    process = living("fill_heap", *["idler"] * 50)

    def peak_kib(*argv):
        with open(tmp_path / "output", "w") as output:
            outcome = run([*with_headroom(spare * MIB), "/usr/bin/time", "-f", "%M", *argv],
                          stdout=output)
        return int(outcome.stderr.split()[-1])

    if "__asan_init" in output_of(["nm", process.inquest.command]):
        pytest.skip("a sanitizer's memory is not ours to limit")
    mapped_files_kib = peak_kib(*living().heap_command())
    assert peak_kib(*process.heap_command(f"--format={form}")) - mapped_files_kib < spare * 768
    assert "read only in part" in (tmp_path / "output").read_text()
    process.end_unharmed()


@hooked_ways
def test_many_threads_with_little_to_spare(living, with_headroom, way):
    process = living(*["idler"] * 2000, through=with_headroom(4 * MIB), **way)
    outcome = run([*with_headroom(4 * MIB), *process.dump_command()])
    assert outcome.status in (0, 1) and "memory" in outcome.stdout + outcome.stderr
    process.end_unharmed()


def test_a_forked_child_is_not_charged_for_its_parents_threads(inquest, crasher, with_headroom):
    steps = ["with_workers=150", "in_forked_child", "with_workers=2", "null_write"]
    text = run([*with_headroom(11 * MIB // 4), *inquest.wrap(crasher, *steps)]).stderr
    assert "end of report" in text and "no backtrace" not in text, text
