"""triage.py BUILD [REPORTS]: a fleet's log, by `inquest triage` and by the recipe in the docs."""

import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from contest import BUILD, PROGRAMS, Result, Run, print_table

REPORTS = int(sys.argv[2]) if len(sys.argv) > 2 else 100000
LOG_BYTES_PER_REPORT = 10000
DEPTHS = range(3, 23)  # each has a stack of its own
COMMAND = BUILD / "bin/inquest"
NOISE = '2026-03-01T12:00:00Z INFO served path=/orders/1234 status=200 {"user":17,"ms":3.2}\n'


def crash(home, depth):
    line = subprocess.run([COMMAND, "run", "--format=json", home / "shop", str(depth)],
                          capture_output=True, text=True).stderr
    return json.loads(line)


def write_log(path, samples, count, padded):
    """Each report has its own id, time, host and pid, and its program an address of its own."""
    chance = random.Random(1)
    with path.open("w") as log:
        for number in range(count):
            report = chance.choice(samples)
            when = datetime(2026, 3, 1) + timedelta(seconds=6 * number)
            line = json.dumps({
                **report, "id": f"{chance.getrandbits(128):032x}", "service": "shop",
                "timestamp": f"{when.isoformat()}.000Z", "hostname": f"web-{number % 200}",
                "release": f"1.{number * 4 // count}",
                "process": {**report["process"], "pid": number},
            }, separators=(",", ":"))
            base = report["images"][0]["base"]
            print(line.replace(base[:8], f"0x55{chance.getrandbits(16):04x}"), file=log)
            if padded:
                log.write(NOISE * ((LOG_BYTES_PER_REPORT - len(line)) // len(NOISE)))


def measure(command, rounds):
    runs = [Run(command) for _ in range(rounds)]
    return statistics.median(run.ms_since("start") for run in runs), runs[0]


def compare_with_recipe(home, samples):
    log = home / "service.log"
    write_log(log, samples, REPORTS, padded=True)
    page = (Path(__file__).parents[2] / "docs/logs.md").read_text()
    recipe = re.search(r"^grep -ao .*?(?=^```)", page, re.MULTILINE | re.DOTALL)[0]
    theirs = Run(["sh", "-c", recipe.replace(log.name, str(log))], "memory")
    command = [COMMAND, "triage", "--format=json", f"--debug-dir={home / 'debug'}", log]
    ms, ours = measure(command, 3)
    for run, count in ((ours, r'"count":(\d+)'), (theirs, r"(?m)^(\d+)\t")):
        run.require(sum(map(int, re.findall(count, run.output))) == REPORTS, "lost reports")
    ours.require('"function":"arrive"' in ours.output, "added no symbols")
    print_table(["Log", "`inquest triage`", "grep and jq", "Its time over ours"],
                [[f"{REPORTS:,} reports in {log.stat().st_size / 1e6:,.0f} MB",
                  Result(ms, Run(command, "memory").mb),
                  Result(theirs.ms_since("start"), theirs.mb),
                  f"{theirs.ms_since('start') / ms:.1f}x"]])


def compare_with_one(home, samples):
    def cost(name, count):
        middle = samples[len(samples) // 2]
        write_log(home / "few.log", samples if count > 1 else [middle], count, padded=False)
        return measure([COMMAND, name, f"--debug-dir={home / 'debug'}", home / "few.log"], 9)[0]
    costs = {name: (cost(name, 1), cost(name, 1000)) for name in ("triage", "show")}
    print_table(["Command", "One report", "1,000 reports", "Ratio"],
                [[f"`{name}`", Result(one), Result(many), f"{many / one:.0f}"]
                 for name, (one, many) in costs.items()])


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with tempfile.TemporaryDirectory(dir=BUILD) as directory:
    home = Path(directory)
    (home / "debug").mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", PROGRAMS / "victim", home / "debug/shop.debug"],
                   check=True)
    subprocess.run(["strip", "-o", home / "shop", PROGRAMS / "victim"], check=True)
    samples = [crash(home, depth) for depth in DEPTHS]
    compare_with_recipe(home, samples)
    compare_with_one(home, samples)
