"""Crashes and dumps a busy program many times on loaded CPUs, and counts what must never happen."""

import argparse
import collections
import concurrent.futures
import contextlib
import ctypes
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

FAILURES = ["hangs", "wrong statuses", "missing reports", "leftover processes", "failed dumps"]
PR_SET_CHILD_SUBREAPER = 36
HANG_SECONDS = 10  # the default deadline, the hook's extra second, and room for a loaded machine
SENT_SIGNALS = [signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE]
WORKERS = 5
DUMPED_SHARE = 0.1  # of the crashes; as many healthy processes are dumped besides


def is_whole_report(text, report_format, number):
    if report_format == "text":
        lines = text.splitlines() or [""]
        return (text.count(f"crashed: {number.name} ") == 1 and "  #0 " in text
                and lines[-1].startswith("*** inquest: end of report"))
    try:
        report = json.loads(text)
    except ValueError:
        return False
    crashed = report["threads"][0]
    return (report["signal"]["number"] == number and crashed["crashed"]
            and "registers" in crashed and len(report["threads"]) > WORKERS)


def has_leftovers(group):
    """Orphans come to us. The program's own forks are expected; nothing of Inquest's is."""
    found = False
    while True:
        try:
            pid = os.waitid(os.P_PGID, group, os.WEXITED | os.WNOWAIT).si_pid
        except ChildProcessError:
            return found
        found |= Path(f"/proc/{pid}/comm").read_text() != "churn\n"
        os.waitpid(pid, 0)


def dump_command(arguments, chance, pid, subcommand):
    through = chance.choice([[], [arguments.without_ptrace]])
    flags = ["--symbolicate=fast"] if subcommand == "dump" else []
    return [*through, arguments.command, subcommand, f"--deadline={HANG_SECONDS}s", *flags,
            str(pid)]


def dump_healthy(arguments, seed):
    """The process must live on, with no call cut short, until we end it."""
    chance = random.Random(seed)
    command = [arguments.program, arguments.library.resolve(), "0", "live", "0"]
    failures, output = set(), ""
    with subprocess.Popen(command, env={"LD_PRELOAD": str(arguments.hook.resolve())}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          start_new_session=True) as child:
        child.stdout.read()
        for subcommand in chance.choices(["dump", "dump", "heap"], k=2):
            dump = subprocess.run(dump_command(arguments, chance, child.pid, subcommand),
                                  capture_output=True, text=True)
            output += f"{dump.args}: {dump.stderr}\n"
            if dump.returncode:
                failures.add("failed dumps")
        child.terminate()
        output += child.stderr.read()
    if child.returncode != -signal.SIGTERM:
        failures.add("wrong statuses")
    if has_leftovers(child.pid):
        failures.add("leftover processes")
    return failures, f"seed {seed}, healthy: status {child.returncode}\n{output[-2000:]}"


def crash_once(arguments, seed):
    """Returns the failures, and the output that shows them."""
    chance = random.Random(seed)
    how = chance.choice(["segv", "abort", "wait"])
    number = {"segv": signal.SIGSEGV, "abort": signal.SIGABRT}.get(how, chance.choice(SENT_SIGNALS))
    report_format = chance.choice(["text", "json"])
    # Lines take most of a report's time and none of its risks, so most rounds go without.
    symbolicate = chance.choice(["full", "fast", "fast", "fast"])
    environment = {"LD_PRELOAD": str(arguments.hook.resolve()),
                   "INQUEST": f"format={report_format},symbolicate={symbolicate}"}
    is_dumped = chance.random() < DUMPED_SHARE
    delay_us = chance.randrange(100000 if is_dumped else 3000)
    command = [arguments.program, arguments.library.resolve(), str(delay_us), how,
               str(chance.randrange(WORKERS))]

    failures = []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          start_new_session=True) as child:
        # It may fail, but it must end. Until then the child is not reaped, so its id stays its own.
        dump = is_dumped and subprocess.Popen(dump_command(arguments, chance, child.pid, "dump"),
                                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if how == "wait":
            child.stdout.read()
            os.kill(child.pid, number)
        if dump and dump.wait() not in (0, 1):
            failures.append("failed dumps")
        try:
            output = child.communicate(timeout=HANG_SECONDS)[1].decode()
        except subprocess.TimeoutExpired:
            failures.append("hangs" if child.poll() is None else "leftover processes")
            os.killpg(child.pid, signal.SIGKILL)
            output = child.communicate()[1].decode()
    if child.returncode != -number:
        failures.append("wrong statuses")
    if not is_whole_report(output, report_format, number):
        failures.append("missing reports")
    # A dump's backtracer may finish after the process has gone.
    if has_leftovers(child.pid) and not is_dumped:
        failures.append("leftover processes")
    return set(failures), f"seed {seed}: status {child.returncode}\n{output[-2000:]}"


@contextlib.contextmanager
def loaded_cpus():
    spinners = [subprocess.Popen(["sh", "-c", "while kill -0 $PPID; do :; done"])
                for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "hook", "program", "library", "command", "without_ptrace":
        parser.add_argument(name, type=Path)
    parser.add_argument("--crashes", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    seeds = range(arguments.seed, arguments.seed + arguments.crashes)
    rounds = [(crash_once, seed) for seed in seeds]
    rounds += [(dump_healthy, seed) for seed in seeds if seed % round(1 / DUMPED_SHARE) == 0]
    rounds.sort(key=lambda it: it[1])
    counts = collections.Counter()
    start = time.monotonic()
    at_once = 3 * len(os.sched_getaffinity(0))
    with loaded_cpus(), concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        for failures, output in pool.map(lambda it: it[0](arguments, it[1]), rounds):
            counts.update(failures)
            if failures:
                print(f"{', '.join(failures)}: {output}", flush=True)
    print(f"{arguments.crashes} crashes and {len(rounds) - arguments.crashes} healthy processes "
          f"from seed {arguments.seed} in {time.monotonic() - start:.0f} s: "
          + ", ".join(f"{counts[failure]} {failure}" for failure in FAILURES))
    return bool(counts)


if __name__ == "__main__":
    sys.exit(main())
