"""A call that sleeps through a dump ends when and how it would have ended anyway."""

import contextlib
import os
import signal
import time

import pytest

from harness import Process, output_of, wait_until
from harness.living import every_way, hooked_ways
from harness.sandbox import UNPRIVILEGED, under_filter

# A call that began afresh at the first dump would take longer than LATE_MS.
SLEEP_MS, DUMP_AFTER_MS, LATE_MS = 4000, 1500, 5400

# docs/internals/dumps.md says why, if these are all that a process does, signalling it shows.
CANNOT_BE_SIGNALLED = {"sigwaitinfo", "sigtimedwait"}
LATE_IF_SIGNALLED = {"read_timeout"}


@pytest.fixture(scope="session")
def sleepers(compiler):
    return compiler.build("dump/sleepers.c")


def endings(process):
    """For each call: its result and errno, and its duration."""
    process.child.stdin.close()
    outcome = process.finish()
    assert outcome.status == 0
    rows = map(str.split, outcome.stdout.splitlines()[1:])
    return {name: ((result, error), int(ms)) for name, result, error, ms in rows}


@pytest.fixture(scope="session")
def undisturbed(sleepers):
    rows = output_of([sleepers, 20, *output_of([sleepers, "list"]).split()]).splitlines()[1:]
    return {name: (result, error) for name, result, error, _ in map(str.split, rows)}


def assert_undisturbed(ended, undisturbed, may_be_late=()):
    assert {name: ending for name, (ending, _) in ended.items()} == {
        name: undisturbed[name] for name in ended}
    assert not {name: ms for name, (_, ms) in ended.items()
                if ms < SLEEP_MS - 1 or (ms > LATE_MS and name not in may_be_late)}


@every_way
@pytest.mark.parametrize("through", [[], under_filter({"restart_syscall": "KILL_PROCESS"})],
                         ids=["plain", "filtered"])
def test_every_call_on_a_thread(living, sleepers, undisturbed, way, through):
    if through and way.get("asked"):
        pytest.skip("a process with a filter of its own is not signalled")
    process = living(SLEEP_MS, *undisturbed, program=sleepers, through=through, **way)
    wait_until(lambda: len(process.tids()) > len(undisturbed))
    time.sleep(DUMP_AFTER_MS / 1000)
    for _ in range(2):
        report = process.dump("--symbolicate=fast")
        assert not report.incomplete and not report.notes
        assert all("measure" in thread.functions for thread in report.threads[1:])
    output_of(process.heap_command())
    ended = endings(process)
    assert set(ended) == set(undisturbed)
    assert_undisturbed(ended, undisturbed)


@hooked_ways
def test_every_call_as_all_that_a_process_does(living, sleepers, undisturbed, way):
    names = [name for name in undisturbed if not way or name not in CANNOT_BE_SIGNALLED]
    ended = {}
    for some in names[:len(names) // 2], names[len(names) // 2:]:
        processes = [living(SLEEP_MS, name, program=sleepers, **way) for name in some]
        time.sleep(DUMP_AFTER_MS / 1000)
        for process in processes * 2:
            report = process.dump("--symbolicate=fast", "--images=mentioned")
            assert report.threads[0].passes_through("measure") and not report.incomplete
            assert not any("libinquest" in image.path for image in report.images)
        for process in processes:
            ended.update(endings(process))
    assert_undisturbed(ended, undisturbed, LATE_IF_SIGNALLED if way else ())


@pytest.mark.skipif(os.getuid() != 0, reason="only root may dump an undumpable process")
def test_calls_that_proc_does_not_show(living, public_inquest, sleepers, undisturbed):
    """The hook must then work out from the code what the signal overwrote."""
    names = ["nanosleep", "sleep_until", "poll", "poll_for_ever", "ppoll", "select",
             "epoll_for_ever", "pause", "sigsuspend", "sem_wait", "sem_timedwait"]
    unreadable = public_inquest.prefix / "sleepers"
    unreadable.write_bytes(sleepers.read_bytes())
    unreadable.chmod(0o711)
    process = living(SLEEP_MS, *names, program=unreadable, hook=public_inquest, user=UNPRIVILEGED)
    wait_until(lambda: len(process.tids()) > len(names))
    time.sleep(DUMP_AFTER_MS / 1000)
    report = process.dump("--symbolicate=off", through=["setpriv", "--bounding-set=-sys_ptrace"])
    assert len(report.threads) == len(names) + 1 and not report.notes_with("stack-corrupt")
    assert_undisturbed(endings(process), undisturbed)


SCRIPTS = {
    "perl": ["perl", "-e", '$| = 1; print "ready\\n"; sleep 3; print "done\\n"'],
    "perl-select": ["perl", "-e",
                    '$| = 1; print "ready\\n"; select(undef, undef, undef, 3); print "done\\n"'],
    "php": ["php", "-r", 'echo "ready\\n"; if (!sleep(3)) echo "done\\n";'],
    "python-pause": ["/usr/bin/python3", "-uc", "import signal; signal.signal(14, lambda *_: 0);"
                     "print('ready'); signal.alarm(3); signal.pause(); print('done')"],
}


@hooked_ways
@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_interpreter_sleeps_on(living, way, script):
    start = time.monotonic()
    process = living(*script[1:], program=script[0], **way)
    process.dump("--symbolicate=off")
    output_of(process.heap_command())
    outcome = process.finish()
    assert (outcome.status, outcome.stdout) == (0, "ready\ndone\n")
    assert time.monotonic() - start >= 3


@contextlib.contextmanager
def held_by_a_trace(process):
    """Suspends `inquest heap` in the middle of its reading, and yields that command."""
    def is_reading(command):
        with open(f"/proc/{command.pid}/io") as counters:
            return int(counters.readline().split()[1]) > 1 << 20

    while True:
        with Process(process.heap_command()) as command:
            wait_until(lambda: is_reading(command))
            command.send(signal.SIGSTOP)
            os.waitid(os.P_PID, command.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if process.status("State") == "t":
                yield command
                return


def ending_of(process):
    how, _, ms = process.finish().stdout.splitlines()[-1].rpartition(" after ")
    return how, int(ms)


CALLS = pytest.mark.parametrize("call", ["epoll_wait", "select", "nanosleep"])


@CALLS
def test_the_stop_counts_towards_a_timeout(living, call):
    process = living("fill_heap", call)
    with held_by_a_trace(process) as command:
        time.sleep(DUMP_AFTER_MS / 1000)
        command.send(signal.SIGCONT)
        how, ms = ending_of(process)
    assert how == "timed out" and SLEEP_MS - 1 <= ms < LATE_MS


@CALLS
def test_call_goes_on_if_the_command_is_killed(living, call):
    process = living("fill_heap", call)
    with held_by_a_trace(process) as command:
        command.send(signal.SIGKILL)
    how, ms = ending_of(process)
    assert how == "timed out" and ms >= SLEEP_MS - 1


@CALLS
def test_signal_during_a_trace_interrupts_the_main_thread(living, call):
    process = living("fill_heap", *["idler"] * 8, call)
    with held_by_a_trace(process) as command:
        process.send(signal.SIGUSR1)
        command.send(signal.SIGCONT)
        assert ending_of(process)[0] == "Interrupted system call"


@CALLS
def test_signal_while_the_hook_holds_a_thread_interrupts_it(living, slow_backtracer, call):
    process = living(call, backtracer=slow_backtracer, asked=True)
    with Process(process.dump_command()):
        wait_until(slow_backtracer.with_name("started").exists)
        process.send(signal.SIGUSR1)
        slow_backtracer.with_name("go").touch()
        assert ending_of(process)[0] == "Interrupted system call"


@CALLS
@hooked_ways
def test_signal_after_a_dump_interrupts(living, way, call):
    process = living(call, **way)
    process.dump("--symbolicate=off")
    process.wait_for_states("S")
    process.send(signal.SIGUSR1)
    assert ending_of(process)[0] == "Interrupted system call"


def test_sleeper_that_execs_during_a_trace(living):
    process = living("fill_heap", "idler", "exec_after_child")
    wait_until(process.children)
    process.wait_for_states("S")
    with held_by_a_trace(process) as command:
        os.kill(process.children()[0], signal.SIGKILL)
        command.send(signal.SIGCONT)
        outcome = process.finish()
    assert (outcome.status, outcome.stdout) == (0, "ready\nreplaced\n")


@every_way
def test_thread_that_keeps_napping_is_never_woken_early(living, way):
    process = living("napper", "napper", rests=False, **way)
    for _ in range(40):
        assert len(process.dump("--symbolicate=fast").threads_in("nap")) == 2
    process.end_unharmed()


def slow_at(call):
    """The start of a command line that is held up at each such call, as on a busy machine."""
    return ["strace", "-D", "-f", "-qq", "-o", os.devnull, "-e", f"trace={call}",
            "-e", f"inject={call}:delay_enter=3ms"]


def test_thread_that_falls_asleep_while_the_command_looks_at_it(living):
    process = living("poll_alone", asked=True, rests=False)
    for _ in range(25):
        report = process.dump("--symbolicate=off", through=slow_at("rt_tgsigqueueinfo"))
        assert len(report.threads) == 1
    process.end_unharmed()


def test_thread_that_falls_asleep_while_the_hook_looks_at_it(living):
    process = living(*["poller"] * 4, asked=True, through=slow_at("openat"), rests=False)
    for _ in range(10):
        assert len(process.dump("--symbolicate=off").threads) == 5
    process.end_unharmed()
