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
LEVELS = {"-O0": ["-O0"], "-O1": ["-O1"], "-O2": ["-O2"], "-Os": ["-Os"],
          "LTO": ["-O2", "-flto=auto"]}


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


def is_among(text, spellings, ending=""):
    """An index that the text leaves out, as in `[...]`, stands for any."""
    pattern = re.escape(text).replace(re.escape("[...]"), r"\[\w+\]") + ending
    return any(re.fullmatch(pattern, spelling) for spelling in spellings)


def is_true_of(expression, fault):
    """Also if it names an object that holds what was accessed, such as a union or `*p`."""
    return (is_among(expression, fault.expressions) or
            is_among(expression, fault.expressions, r"(\.\w+|\[\w+\])+") or
            expression.startswith("*") and is_among(expression[1:], fault.subjects))


def judge(fault, cause):
    """What the sentence blames must be the thing that has the bad value."""
    expression, summary = cause.get("expression"), cause["summary"]
    subject = "((?:the vtable pointer of )?`[^`]+`)"
    is_null = re.search(f"{subject} is (null|zero)", summary)
    blamed = is_null or re.search(f"through {subject}", summary)
    if (blamed and not is_among(blamed[1].replace("`", ""), fault.subjects) or
            is_null and fault.value != "null" or expression and not is_true_of(expression, fault)):
        return WRONG
    if expression in fault.expressions:
        return NAMED
    return IN_PART if expression or blamed else ABSENT
