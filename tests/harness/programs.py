"""Builds the programs in tests/programs, and finds lines in their source."""

import fcntl
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from . import machine

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"

# With no sibling calls, each call in the source is a frame. Some distributions turn on control
# flow protection, which puts a marker where a function's first instruction would be.
C_FLAGS = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-I.", "-fno-optimize-sibling-calls",
           "-fcf-protection=none", f"-I{PROGRAMS / machine.CPU}", *machine.FLAGS]
COMPILERS = {
    ".c": (machine.TOOL_PREFIX + "gcc", C_FLAGS),
    ".cc": (machine.TOOL_PREFIX + "g++", C_FLAGS),
    ".rs": ("/usr/bin/rustc", ["-g", "-Copt-level=1"]),
}
# Newer compilers default to v0, and take this only as an unstable option.
RUST_LEGACY_NAMES = ["-Zunstable-options", "-Csymbol-mangling-version=legacy"]


def is_for_this_cpu(path):
    return not path.stem.startswith("arch_") or path.stem == f"arch_{machine.CPU}"


class Compiler:
    """Builds each combination once per run, whichever xdist worker asks first."""

    def __init__(self, directory):
        self.directory = directory

    def build(self, pattern, *flags, cc=None):
        """`flags` follow the defaults. The result is named for the source, or for its folder."""
        sources = sorted(path.relative_to(ROOT) for path in PROGRAMS.glob(pattern)
                         if is_for_this_cpu(path))
        default_cc, default_flags = COMPILERS[sources[0].suffix]
        command = [cc or default_cc, *default_flags, *sources, *flags]

        folder = self.directory / hashlib.sha256(repr(command).encode()).hexdigest()[:12]
        folder.mkdir(exist_ok=True)
        program = folder / (sources[0].parent.name if "*" in pattern else sources[0].stem)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                subprocess.run([*command, "-o", program], cwd=ROOT, check=True, timeout=120,
                               env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
        return program

    def build_library(self, pattern, *flags, cc=None):
        return self.build(pattern, "-shared", "-fPIC", *flags, cc=cc)


@cache
def marker(name):
    """The file and line of the one comment in tests/programs that reads `@name`."""
    comment = re.compile(rf"(/\*|//) @{re.escape(name)}( \*/)?$")
    places = [(path, number)
              for path in PROGRAMS.rglob("*") if path.suffix in {*COMPILERS, ".h"}
              if is_for_this_cpu(path)
              for number, line in enumerate(path.read_text().splitlines(), 1)
              if comment.search(line)]
    assert len(places) == 1, f"@{name} must mark exactly one line"
    return places[0]
