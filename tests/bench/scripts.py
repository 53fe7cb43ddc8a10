"""scripts.py BUILD VICTIM: what script frames add to a crash, from the fault to the exit."""

import resource
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 41
PYTHON = """import ctypes, time
def nest(depth):
    if depth: nest(depth - 1)
    print('@fault', time.monotonic_ns(), flush=True)
    ctypes.string_at(0)
nest(20)"""
RUBY = """$stdout.sync = true
def nest(depth)
  nest(depth - 1) if depth > 0
  puts "@fault #{Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)}"
  Process.kill(:TRAP, $$)
  sleep
end
nest(20)"""
PHP = """function nest($depth) {
  if ($depth) return nest($depth - 1);
  echo "@fault ", hrtime(true), "\\n"; posix_kill(getmypid(), 11);
}
nest(20);"""


def time_crash(build, command, scripts, language):
    environment = {"LD_PRELOAD": str(build / "lib/libinquest.so"), "INQUEST": f"scripts={scripts}"}
    outcome = subprocess.run(command, env=environment, capture_output=True)
    elapsed_ns = time.monotonic_ns() - int(outcome.stdout.removeprefix(b"@fault"))
    assert -outcome.returncode in (signal.SIGSEGV, signal.SIGTRAP), outcome.stderr
    assert (f"nest [{language}]".encode() in outcome.stderr) == bool(language and scripts == "yes")
    return elapsed_ns / 1e6


def main():
    build = Path(sys.argv[1]).resolve()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("| Program | `scripts=no` | With script frames | Added |\n|---|---|---|---|")
    for name, language, command in [("C", None, [sys.argv[2], "5"]),
                                    ("Python", "python", ["/usr/bin/python3", "-c", PYTHON]),
                                    ("Ruby", "ruby", ["/usr/bin/ruby", "-e", RUBY]),
                                    ("PHP", "php", ["/usr/bin/php", "-r", PHP])]:
        pairs = [[time_crash(build, command, scripts, language) for scripts in ("no", "yes")]
                 for _ in range(ROUNDS)]
        without, with_them = map(statistics.median, zip(*pairs))
        print(f"| {name} | {without:.1f} ms | {with_them:.1f} ms | {with_them - without:.1f} ms |")


if __name__ == "__main__":
    main()
