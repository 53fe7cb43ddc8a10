"""Under gVisor, whose /proc lacks many fields and whose ptrace differs in detail."""

import json
import shlex

import pytest

from harness import Report, run

# Each system call is emulated, at the price of two context switches that wait for a busy CPU.
DEADLINE = "50s"


@pytest.fixture
def in_gvisor(tmp_path):
    panics = tmp_path / "panics"
    runsc = ["runsc", "--rootless", "--network=none", f"--root={tmp_path / 'state'}",
             f"--panic-log={panics}", "do"]
    trial = run([*runsc, "true"])
    if trial.status:
        pytest.skip(f"gVisor does not run here: {trial.stderr}")

    def run_script(script):
        outcome = run([*runsc, "sh", "-c", script], timeout=120)
        if outcome.status and "task goroutine for kernel.Task" in panics.read_text():
            pytest.skip("this gVisor misreads its Go runtime, and panics even in `ls | cat`")
        return outcome
    return run_script


def line(argv):
    return shlex.join(map(str, argv))


def test_a_crash(in_gvisor, inquest, crasher):
    argv = inquest.wrap(crasher, "with_workers=2", "null_write", format="json", deadline=DEADLINE)
    outcome = in_gvisor(f"{line(argv)} 2>&1; echo status $?")
    report = Report.only_one_in(outcome.stdout)
    assert not report.notes
    assert report.cause.kind == "null-dereference" and len(report.threads) == 3
    assert report.crashed.functions[0] == "null_write" and outcome.stdout.endswith("status 139\n")


@pytest.mark.parametrize("is_signalled", [False, True], ids=["traced", "asked"])
def test_a_dump_and_the_heap(in_gvisor, inquest, compiler, without_ptrace, is_signalled):
    living = inquest.wrap(compiler.build("living.c"), "deadlock", "idler")
    command = line([*(without_ptrace if is_signalled else []), inquest.command])
    outcome = in_gvisor(f"""
        cd /dev/shm && mkfifo in out
        {line(living)} <in >out & exec 3>in 4<out
        read ready <&4
        {command} dump --format=json --deadline={DEADLINE} $!
        {command} heap --format=json --deadline={DEADLINE} $!
        exec 3>&-; cat <&4; wait $!; echo status $?""")
    assert outcome.stderr == ""
    dump, heap, *ending = outcome.stdout.splitlines()
    report = Report.only_one_in(dump)
    assert report.cause.kind == "deadlock" and len(report.threads_in("lock_both")) == 2
    assert json.loads(heap)["heap"]["objects"]
    assert ending == ["0 signals, 0 rounds", "status 0"]


def test_a_daemon_whose_user_is_unknown_gets_no_memory(in_gvisor, inquest, crasher):
    argv = inquest.wrap(crasher, "null_write", format="json", socket="/dev/shm/s",
                        deadline=DEADLINE)
    outcome = in_gvisor(f"""
        {inquest.command} serve --socket=/dev/shm/s &
        until [ -S /dev/shm/s ]; do sleep 0.1; done
        {line(argv)} 2>&1; kill $!""")
    report = Report.only_one_in(outcome.stdout)
    assert report.notes_with("no-daemon") and report.crashed.functions[0] == "null_write"
