"""live.py BUILD PEERS: dumps of live interpreters, beside their tools. See docs/performance.md."""

import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from contest import BUILD, US, Result, Run, medians, print_results, print_speedups, take_turns

PEERS = Path(sys.argv[2]).resolve() / "bin"
THREADS = 5
DEPTH = 20
PYTHON = f"""import threading, time
def nest(depth):
    if depth > 1: nest(depth - 1)
    print(end='.', flush=True)
    time.sleep(600)
for _ in range({THREADS - 1}): threading.Thread(target=nest, args=[{DEPTH}]).start()
nest({DEPTH})
"""
JAVA = f"""public class Nest {{
    static void nest(int depth) {{
        if (depth > 1) nest(depth - 1);
        System.out.print('.');
        System.out.flush();
        java.util.concurrent.locks.LockSupport.parkNanos(600_000_000_000L);
    }}
    public static void main(String[] arguments) {{
        for (int i = 1; i < {THREADS}; i++) new Thread(() -> nest({DEPTH})).start();
        nest({DEPTH});
    }}
}}
"""
RUBY = f"""def nest(depth)
  nest(depth - 1) if depth > 1
  $stdout.syswrite('.')
  sleep 600
end
{THREADS - 1}.times {{ Thread.new {{ nest({DEPTH}) }} }}
nest({DEPTH})
"""


@dataclass
class Case:
    command: list
    peer: str
    peer_command: list  # less the pid
    peer_frame: str  # matches each frame of `nest` in the peer's output
    peer_threads: int = THREADS
    rounds: int = 41

    def dump(self, contender, pid):
        command = [BUILD / "bin/inquest", "dump"] if contender == US else self.peer_command
        run = Run([*command, pid])
        run.require(run.marks["status"] == 0, "failed")
        if contender == US:
            shown, wanted = count_our_frames(run.output), DEPTH * THREADS
        else:
            shown, wanted = len(re.findall(self.peer_frame, run.output)), DEPTH * self.peer_threads
        run.require(shown == wanted, f"shows {shown} script frames of {wanted}")
        return run.ms_since("start")

    def measure(self):
        with subprocess.Popen(self.command, stdout=subprocess.PIPE) as program:
            try:
                assert program.stdout.read(THREADS) == b"." * THREADS
                time.sleep(0.2)
                contenders = [US, self.peer]
                # The first round fills the page cache, and starts the JVM's attach listener.
                for name in contenders:
                    self.dump(name, program.pid)
                ms = medians(take_turns(contenders, self.rounds,
                                        lambda name: self.dump(name, program.pid)))
            finally:
                program.kill()
        return {name: Result(ms[name]) for name in contenders}


def count_our_frames(report):
    """The frames of `nest`, with threads that are grouped and calls that are folded."""
    total = 0
    for section in report.split("\n\n"):
        group = re.match(r"(\d+) threads with the same stack", section)
        folds = re.findall(r"nest \[\w+\] +at \S+:\d+(?:\n.* repeats? (\d+) more times)?", section)
        total += int(group[1] if group else 1) * sum(1 + int(more or 0) for more in folds)
    return total


def main(folder):
    for name, source in {"nest.py": PYTHON, "Nest.java": JAVA, "nest.rb": RUBY}.items():
        (folder / name).write_text(source)
    subprocess.run(["javac", folder / "Nest.java"], check=True)
    cases = {
        "Python 3.13": Case([PEERS / "python3.13", folder / "nest.py"], "py-spy dump -n",
                            [PEERS / "py-spy", "dump", "-n", "--pid"], r"nest \(nest\.py:\d+\)"),
        "JVM": Case(["java", "-cp", folder, "Nest"], "jstack", ["jstack"],
                    r"Nest\.nest\(Nest\.java:\d+\)", rounds=15),
        # It shows one thread, and no native frames.
        "Ruby": Case(["ruby", folder / "nest.rb"], "rbspy snapshot",
                     [PEERS / "rbspy", "snapshot", "--pid"], r"nest - \S*nest\.rb:\d+", 1),
    }
    results = {name: case.measure() for name, case in cases.items()}
    print_results(results)
    print_speedups(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
