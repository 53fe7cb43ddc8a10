"""The CPU that the programs under test are for. It is this one, unless they run under qemu."""

import os
import platform
import re

# `make test-arm64` sets these: which of its machines this is, and how to compile for it.
EMULATED = os.environ.get("INQUEST_TESTS_EMULATED")
CPU = "aarch64" if EMULATED else platform.machine()
TOOL_PREFIX = f"{CPU}-linux-gnu-" if EMULATED else ""
FLAGS = os.environ.get("INQUEST_TESTS_CFLAGS", "").split()

# The names in a report of the program counter, and of the register that machine_heaps.h fills.
PC, HOLDER = {"x86_64": ("rip", "rbx"), "aarch64": ("pc", "x19")}[CPU]

# Set in the guest of `make test-vm`, where the tests themselves are emulated too.
IN_GUEST = "INQUEST_TESTS_GUEST" in os.environ

# Emulated code is many times slower.
DEFAULT_OPTIONS = ["deadline=100s"] if EMULATED or IN_GUEST else []
TIMEOUT = 120 if EMULATED or IN_GUEST else 30


def without_emulator_output(stderr):
    return re.sub("qemu: uncaught target signal .*\n", "", stderr) if EMULATED else stderr


def by_cpu(**choices):
    return choices[CPU]
