"""Holds a CPU's decoder against objdump. The decoder is built for whatever CPU this is.

Each instruction is run twice on the same random registers: from our moves, and from objdump's text.
"""

import json
import random
import re
import subprocess

from harness import ROOT, output_of

UNKNOWN, NEXT, CALL, JUMP, BRANCH, END = range(6)
SET, LOAD, STORE = range(3)
TEMPORARY = 32
REGISTERS = [random.Random(number).getrandbits(64) for number in range(32)]


def extend(value, size, is_signed=False):
    value %= 1 << 8 * size
    return (value - (value >> 8 * size - 1 << 8 * size) * is_signed) % 2**64


def memory(address):
    return address * 0x9e3779b97f4a7c15 >> 32


def run_moves(flow):
    """The registers that change, and the accesses as (kind, address, size, what is stored)."""
    registers, changed, accesses = dict(enumerate(REGISTERS)), {}, set()
    for move in flow["moves"]:
        index = extend(registers.get(move["index"], 0), move["index_size"] or 8,
                       move["is_index_signed"])
        value = (registers.get(move["base"], 0) + index * move["scale"] + move["offset"]) % 2**64
        if move["multiplies"]:
            value *= registers[move["reg"]]
        if move["kind"] != SET:
            stored = registers.get(move["reg"]) if move["kind"] == STORE else None
            accesses.add((move["kind"], value, move["size"], stored))
            value = memory(value)
        if move["kind"] != STORE and move["reg"] >= 0:
            value = extend(value, move["size"], move["is_signed"])
            registers[move["reg"]] = changed[move["reg"]] = value
    changed.pop(TEMPORARY, None)
    return changed | {n: None for n in range(32) if flow["clobbered"] >> n & 1}, accesses


def check_library(cpu, name, directory, check, *objdump_flags):
    """Calls check(flow, text) for each distinct instruction that is understood."""
    printer = directory / "print_flow"
    output_of(["gcc", "-I.", "-D_GNU_SOURCE", "-ffunction-sections", "-Wl,--gc-sections",
               "tests/compare/print_flow.c", *ROOT.glob(f"backtracer/arch/{cpu}/*flow.c"),
               *ROOT.glob(f"backtracer/arch/{cpu}/decode.c"), "-o", printer], cwd=ROOT)
    library = output_of([f"{cpu}-linux-gnu-gcc", f"-print-file-name={name}"]).strip()
    listing = subprocess.check_output([f"{cpu}-linux-gnu-objdump", "-d", "-w", *objdump_flags,
                                       library], text=True)
    lines = re.findall(r"^ +(\w+):\t([\w ]+?) *\t(.*?)\s*(?:<.*|//.*|# .*)?$", listing, re.M)
    # objdump shows bytes, or whole words.
    code = {b"".join(bytes.fromhex(word)[::-1] for word in words.split()): (address, text)
            for address, words, text in lines}
    flows = subprocess.check_output([printer], text=True, input="".join(
        f"{address} {data.hex(' ')}\n" for data, (address, _) in code.items()))

    unknown, differences = 0, []
    for data, flow in zip(code, map(json.loads, flows.splitlines()), strict=True):
        address, text = code[data]
        try:
            assert flow["size"] == len(data)
            if flow["control"] == UNKNOWN:
                unknown += 1
            else:
                check({**flow, "end": int(address, 16) + len(data)}, text)
        except AssertionError:
            differences.append(f"{data.hex()} is `{text}`, and not {flow}")
    assert not differences, "\n".join(differences[:20])
    assert len(code) > 50_000 and unknown < len(code) / 200
