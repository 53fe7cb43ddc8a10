"""
peers.py BUILD [TEXT]: fault to exit and peak memory, beside other tools. With TEXT, only the cases
whose names hold it. See docs/performance.md.
"""

import signal
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

from contest import (BUILD, METER, PROGRAMS, US, Result, Run, medians, print_results,
                     print_speedups, print_table, take_turns)

# Each is asked for names, lines and inlined calls, and spared all else.
DEBUGGERS = {
    "gdb": ["/usr/bin/gdb", "-nx", "-batch", "-iex", "set auto-load off",
            "-ex", "set print frame-arguments none", "-ex", "set backtrace past-main",
            "-ex", "thread apply all backtrace", "-p"],
    "eu-stack": ["/usr/bin/eu-stack", "-i", "-s", "-p"],
}
PRELOADS = {
    US: BUILD / "lib/libinquest.so",
    **dict.fromkeys(DEBUGGERS, PROGRAMS / "peer_attach.so"),
    "backward-cpp": PROGRAMS / "peer_backward.so",
    "libbacktrace": PROGRAMS / "peer_libbacktrace.so",
    None: "",
}
EVERYONE = (US, *DEBUGGERS, "backward-cpp", "libbacktrace")
LIBC_SOURCE = "libc_start_call_main.h"
PYTHON_CRASH = ("import ctypes, time; print('@fault', time.monotonic_ns(), flush=True); "
                "ctypes.string_at(0)")


@dataclass(frozen=True, eq=False)
class Case:
    command: list
    lines: dict  # the fewest lines that a report must show of each source file
    rounds: int = 0
    contenders: tuple = EVERYONE
    debug_files: str = None
    options: str = ""

    def crash(self, contender, mode="time"):
        debugger = DEBUGGERS.get(contender, [])
        if debugger and mode == "memory":
            # A process has one tracer at most, so here the meter goes around the debugger alone.
            debugger, mode = [str(METER), "own-memory", *debugger], "time"
        run = Run(["env", f"LD_PRELOAD={PRELOADS[contender]}", f"INQUEST={self.options}",
                   "DEBUGGER=" + "\n".join(debugger), *self.command], mode, self.debug_files)
        run.require(run.marks["status"] & 0x7f == signal.SIGSEGV, "did not die of SIGSEGV")
        if contender:
            shown = Counter(name for name, _ in run.positions())
            run.require(shown >= Counter(self.lines), f"shows fewer lines than {self.lines}")
            run.require(bool(shown[LIBC_SOURCE]) != bool(self.debug_files),
                        "must show libc's lines if, and only if, libc6-dbg is in sight")
        return run

    def memory(self, contender):
        unaided = 0 if contender in DEBUGGERS else self.crash(None, "memory").mb
        return self.crash(contender, "memory").mb - unaided

    def measure(self):
        # Memory comes first, which also fills the page cache for the timed runs.
        mb = {name: self.memory(name) for name in self.contenders}
        ms = medians(take_turns(self.contenders, self.rounds,
                                lambda name: self.crash(name).ms_since("fault")))
        return {name: Result(ms[name], mb[name]) for name in self.contenders}


def victim(frames, threads=0, **settings):
    return Case([PROGRAMS / "victim", frames, threads], {"victim.c": frames + 20 * threads},
                **settings)


def scaling(name, small, large):
    ms = medians(take_turns([small, large], 5, lambda case: case.crash(US).ms_since("fault")))
    return name, f"{ms[small]:.0f} to {ms[large]:.0f} ms", f"{ms[large] / ms[small]:.1f}x"


def main(empty_folder, text=""):
    cases = {
        "5 frames, libc6-dbg": victim(5, rounds=21),
        "5 frames, no libc6-dbg": victim(5, rounds=51, debug_files=empty_folder),
        # The two libraries show only the thread that crashed.
        "1000 threads": victim(5, 1000, rounds=3, contenders=(US, *DEBUGGERS)),
        "1000 idle threads": Case([PROGRAMS / "victim", 5, 1000, "idle"], {"victim.c": 5},
                                  rounds=3, contenders=(US, *DEBUGGERS)),
        "python3-dbg": Case(["python3-dbg", "-c", PYTHON_CRASH],
                            {"_ctypes.c": 1, "ceval.c": 2, "main.c": 2}, rounds=15),
    }
    results = {name: case.measure() for name, case in cases.items() if text in name}
    if not results:
        sys.exit(f"no case has '{text}' in its name: {'; '.join(cases)}")
    print_results(results)
    print_speedups(results)
    if text:
        return
    print_table(["Ten times the input", "Time", "Growth"], [
        scaling("400 to 4000 threads", victim(5, 400), victim(5, 4000)),
        scaling("10,000 to 100,000 frames",
                *(victim(frames, options="limit=none") for frames in (10_000, 100_000))),
    ])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder, *sys.argv[2:])
