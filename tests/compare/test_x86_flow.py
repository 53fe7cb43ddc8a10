"""The x86-64 decoder against objdump, on the C library."""

import re
import shutil

import pytest

from flows import (BRANCH, CALL, END, JUMP, NEXT, REGISTERS, STORE, TEMPORARY, check_library,
                   extend, memory, run_moves)

SIZES = {"BYTE": 1, "WORD": 2, "DWORD": 4, "QWORD": 8, "TBYTE": 10, "XMMWORD": 16, "OWORD": 16,
         "YMMWORD": 32, "ZMMWORD": 64}
NAMES = {name: (number, size) for number, names in enumerate(
    [(f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h") for x in "adcb"] +
    [(f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")] +
    [(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)])
    for name, size in zip(names, [8, 4, 2, 1, 1])}
PREFIXES = r"((lock|rep\w*|notrack|bnd|data16|addr32|[cdefg]s|rex[.\w]*) +)*"
CONTROLS = {"call": CALL, "jmp": JUMP, r"j\w+|loop\w*": BRANCH, "ret|ud2|hlt": END}
ONLY_READS = (r"cmp|test|bt|push|call|jmp|i?div|mul|scas|cmps|v?ldmxcsr|"
              r"fi?(ld|add|sub|mul|div|com)\w*|f?x?rstor\w*")
NO_ACCESS = r"lea|nop|prefetch\w*"
ALSO_CHANGES = {"push|pop": ["rsp"], "leave": ["rsp", "rbp"], "i?div|mul": ["rax", "rdx"],
                "cdq|cqo": ["rdx"], "cdqe|cwde|cmpxchg": ["rax"], "syscall": ["rax", "rcx", "r11"],
                "v?pcmp[ei]stri": ["rcx"], "movs": ["rsi", "rdi"], "stos|scas": ["rdi"]}


def address_of(operand, flow):
    total = 0
    for sign, word, scale in re.findall(r"([-+\[])(\w+)(?:\*(\d))?", operand):
        value = flow["end"] if word == "rip" else 0 if word == "riz" else value_of(word, flow)
        total += value * int(scale or 1) * (-1 if sign == "-" else 1)
    return total % 2**64


def size_of(operand):
    return NAMES[operand][1] if operand in NAMES else SIZES.get(operand.split()[0])


def value_of(operand, flow):
    if operand in NAMES:
        return extend(REGISTERS[NAMES[operand][0]] >> 8 * operand.endswith("h"), size_of(operand))
    if "[" in operand:
        return extend(memory(address_of(operand, flow)), size_of(operand))
    return int(operand, 0)


def result_of(name, operands, flow):
    """Of an instruction that we tell as a sum."""
    if name == "lea":
        return address_of(operands[1], flow)
    if name == "pop":
        return memory(REGISTERS[NAMES["rsp"][0]])
    first, last = value_of(operands[0], flow), value_of(operands[-1], flow)
    if name.startswith("movsx"):
        return extend(last, size_of(operands[1]), True)
    if name == "imul":
        return value_of(operands[-2], flow) * last
    return {"mov": last, "movabs": last, "movzx": last, "add": first + last, "sub": first - last,
            "xor": first ^ last, "shl": first << last % 64, "neg": -first, "inc": first + 1,
            "dec": first - 1}[name]


def check(flow, instruction):
    name, text = re.fullmatch(PREFIXES + r"(\S+) *(.*)", instruction).groups()[-2:]
    operands = re.sub(r"{\w+}", "", text).split(",")
    changed, accesses = run_moves(flow)
    control = next((kind for names, kind in CONTROLS.items() if re.fullmatch(names, name)), NEXT)
    assert flow["control"] == control
    if control in (CALL, JUMP, BRANCH):
        is_direct = re.fullmatch("[0-9a-f]+", text)
        assert flow["target"] == (int(text, 16) if is_direct else 0)

    writes_first = not re.fullmatch(ONLY_READS, name) and (name != "imul" or len(operands) > 1)
    written = operands[:2] if name in ("xchg", "xadd") else operands[:writes_first]
    implied = [reg for names, regs in ALSO_CHANGES.items() if re.fullmatch(names, name)
               for reg in regs]
    if text != "ax,ax" and name != "nop":
        assert changed.keys() >= {NAMES[word][0] for word in written + implied if word in NAMES}
    if any(move["base"] == TEMPORARY for move in flow["moves"][:1]) or "ds:0x" in text:
        return  # its address is not told, or is a bare number

    if operands[0] in NAMES and writes_first and changed.get(NAMES[operands[0]][0]) is not None:
        number, size = NAMES[operands[0]]
        assert size >= 4 and changed[number] == extend(result_of(name, operands, flow), size)
    for operand in operands:
        if "[" in operand and not re.fullmatch(NO_ACCESS, name):
            here = [access for access in accesses if access[1] == address_of(operand, flow)]
            assert here and all(size in (0, size_of(operand)) for _, _, size, _ in here)
            assert operand not in written or any(kind == STORE for kind, *_ in here)
            for *_, size, stored in here:
                assert stored is None or name == "push" or \
                    extend(stored - result_of(name, operands, flow), size) == 0


@pytest.mark.skipif(not shutil.which("x86_64-linux-gnu-gcc"), reason="needs gcc for x86-64")
def test_every_instruction_of_the_c_library(tmp_path):
    check_library("x86_64", "libc.so.6", tmp_path, check, "-Mintel")
