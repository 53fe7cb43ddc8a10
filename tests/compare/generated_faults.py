"""Builds the generated faults, crashes them, and judges the expression in each report."""

import platform
import re
import subprocess
from signal import SIGBUS
from typing import NamedTuple

from fault_generator import generate

NAMED, IN_PART, ABSENT, WRONG = VERDICTS = "named", "in part", "absent", "wrong"
DRIVERS = {("gcc", "c"): "gcc", ("gcc", "c++"): "g++",
           ("clang", "c"): "clang", ("clang", "c++"): "clang++"}
LEVELS = {"-O0": ["-O0"], "-O1": ["-O1"], "-O2": ["-O2"], "-Os": ["-Os"], "LTO": ["-O2", "-flto"]}


class Build(NamedTuple):
    language: str
    compiler: str
    level: str

    def __str__(self):
        return " ".join(self)

    def make(self, seed, count, directory, cpu=None, flags=()):
        """Gives the program and its faults. `cpu` is one that qemu emulates."""
        source, faults = generate(seed, self.language, count,
                                  divisions_fault=(cpu or platform.machine()) != "aarch64")
        program = directory / "".join(self)
        path = program.with_suffix(".c" if self.language == "c" else ".cc")
        path.write_text(source)
        driver = DRIVERS[self.compiler, self.language]
        if self.compiler == "gcc":
            command = [f"{cpu}-linux-gnu-{driver}" if cpu else driver]
        else:
            command = [driver, *[f"--target={cpu}-linux-gnu"] * bool(cpu), "-fuse-ld=lld"]
        # An assertion would catch a null smart pointer first.
        subprocess.run([*command, "-g", "-w", "-D_GLIBCXX_NO_ASSERTIONS", *LEVELS[self.level],
                        *flags, path, "-o", program], check=True)
        # qemu gives 0 as the address of a wild access.
        return program, [fault for fault in faults if not cpu or fault.value != "wild"]


def has_right_status(fault, status):
    """On x86-64, a wild address that is based on rbp is a fault of the stack segment."""
    return -status == fault.signal or (-status == SIGBUS and fault.value == "wild")


def plain(expression):
    """Less the members through which libstdc++ holds a pointer, and the class of a vtable."""
    expression = re.sub(r"(_unique|_shared|_list)(\._M_\w+)+", r"\1", expression)
    return re.sub(r"_vptr[.$]\w+", "_vptr", expression)


def is_part_of(expression, fault):
    """Whether it names an object that holds what was accessed, such as `*p` or a union."""
    if expression.startswith("*") and expression[1:] in fault.subjects:
        return not fault.function
    is_past_the_subject = any(map(expression.startswith, fault.subjects - {expression}))
    return (is_past_the_subject or "this" in fault.subjects) and any(
        whole.startswith((expression + ".", expression + "[")) for whole in fault.expressions)


def judge(fault, cause):
    """A sentence that begins with `X` blames X, which must be the thing that has the bad value."""
    expression = plain(cause.get("expression", ""))
    blamed = re.search(r"`([^`]+)` is (\w+)", cause["summary"])
    if blamed and (plain(blamed[1]) not in fault.subjects or
                   (blamed[2] in ("null", "zero") and fault.value != "null")):
        return WRONG
    if not expression:
        return ABSENT
    if expression in fault.expressions:
        return NAMED
    return IN_PART if is_part_of(expression, fault) else WRONG
