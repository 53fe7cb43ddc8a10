"""daemon.py BUILD VICTIM: from the fault to the exit, with the daemon and with a spawn."""

import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 200


def time_crash(build, program, options):
    environment = {"LD_PRELOAD": str(build / "lib/libinquest.so"), "INQUEST": options}
    outcome = subprocess.run([program, "5"], env=environment, capture_output=True)
    elapsed_ns = time.monotonic_ns() - int(outcome.stdout.removeprefix(b"@fault"))
    assert outcome.returncode == -signal.SIGSEGV and b"end of report" in outcome.stderr
    assert b"did not make this report" not in outcome.stderr
    return elapsed_ns / 1e6


def main():
    build, program = Path(sys.argv[1]).resolve(), sys.argv[2]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("| Symbols | Spawned | Through the daemon | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(
            [build / "bin/inquest", "serve", f"--socket={directory}/s"],
            stderr=subprocess.PIPE) as daemon:
        try:
            daemon.stderr.readline()
            for depth in "full", "fast":
                options = f"symbolicate={depth}"
                pairs = [(time_crash(build, program, options),
                          time_crash(build, program, f"{options},socket={directory}/s"))
                         for _ in range(ROUNDS)]
                spawned, served = map(statistics.median, zip(*pairs))
                print(f"| `{options}` | {spawned:.1f} ms | {served:.1f} ms "
                      f"| {served / spawned:.2f} |")
        finally:
            daemon.terminate()


if __name__ == "__main__":
    main()
