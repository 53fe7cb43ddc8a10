"""The arm64 decoder against objdump, on the C library."""

import re
import shutil

import pytest

from flows import (BRANCH, CALL, END, JUMP, LOAD, NEXT, REGISTERS, STORE, check_library, extend,
                   memory, run_moves)

CONTROLS = {"bl|blr": CALL, "b|br": JUMP, r"b\.\w+|[ct]bn?z": BRANCH, "ret|brk|udf": END}
WRITES_NO_REGISTER = r"cmp|cmn|tst|ccm[pn]|prfu?m|msr|nop|bti|dmb|isb|yield|xpaclri|(pac|aut)i\w+"
ACCESS = r"(ld|st)(?:u?r|n?p|[al]*x?r|apu?r)(s?)([bhw]?)"
SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}


def number_of(name):
    if name in ("sp", "wsp"):
        return 31
    return int(name[1:]) if re.fullmatch(r"[wx]\d+", name) else None


def value_of(operand, modifier="lsl #0"):
    number = number_of(operand)
    value = (int(operand[1:], 0) if operand[0] == "#" else 0 if number is None
             else extend(REGISTERS[number], 4 if operand[0] == "w" else 8))
    how, _, shift = modifier.partition(" #")
    if how != "lsl":
        value = extend(value, SIZES[how[3]], how[0] == "s")
    return value << int(shift or 0)


def run_access(match, text):
    names, inside, after = re.fullmatch(r"(.*), \[(.*)\](.*)", text).groups()
    base, *offset = inside.split(", ")
    start = address = (value_of(base) + (value_of(*offset) if offset else 0)) % 2**64
    names, changed, accesses = names.split(", "), {}, set()
    is_exclusive_store = match[1] == "st" and "x" in match[0]
    if is_exclusive_store:
        changed[number_of(names.pop(0))] = None
    for name in names:
        size, number = SIZES[match[3] or name[0]], number_of(name)
        is_told = match[1] == "st" and number is not None and not is_exclusive_store
        accesses.add((LOAD if match[1] == "ld" else STORE, address, size,
                      REGISTERS[number] if is_told else None))
        if match[1] == "ld" and number is not None:
            changed[number] = extend(extend(memory(address), size, bool(match[2])), SIZES[name[0]])
        address += size
    if after:
        changed[number_of(base)] = (start + (after != "!" and value_of(after[2:]))) % 2**64
    return changed, accesses


def result_of(name, operands):
    """Of an instruction that we tell as a sum."""
    if name in ("adr", "adrp"):
        return int(operands[0], 16)
    if name in ("add", "adds", "sub", "subs"):
        return value_of(operands[0]) + value_of(*operands[1:]) * (1 if name[0] == "a" else -1)
    if match := re.fullmatch(r"([su]?)m(ul|add|sub|neg)l?", name):
        first, second = (value_of(word, f"{match[1]}xtw" if match[1] else "lsl")
                         for word in operands[:2])
        product = first * second * (-1 if match[2] in ("sub", "neg") else 1)
        return product + sum(map(value_of, operands[2:]))
    if name in ("neg", "negs"):
        return -value_of(*operands)
    if name[1:] == "bfiz":
        bits = value_of(operands[2])
        return extend(value_of(operands[0]), bits // 8, name[0] == "s") << value_of(operands[1])
    if name[1:] == "bfx" and operands[1] == "#0":
        return extend(value_of(operands[0]), value_of(operands[2]) // 8, name[0] == "s")
    if name == "lsl":
        return value_of(operands[0], f"lsl {operands[1]}")
    return value_of(operands[0], "lsl #0" if name == "mov" else name)


def check(flow, instruction):
    name, _, text = instruction.partition("\t")
    changed, accesses = run_moves(flow)
    operands = text.split(", ")
    control = next((kind for names, kind in CONTROLS.items() if re.fullmatch(names, name)), NEXT)
    assert flow["control"] == control
    if name in ("br", "blr"):
        assert flow["target_register"] == number_of(text)
    elif control in (CALL, JUMP, BRANCH):
        assert flow["target"] == int(operands[-1], 16)

    if control != NEXT:
        assert (changed, accesses) == ({30: None} if control == CALL else {}, set())
    elif (match := re.fullmatch(ACCESS, name)) and "[" in text:
        assert (changed, accesses) == run_access(match, text)
    elif re.fullmatch(WRITES_NO_REGISTER, name):
        assert not accesses and changed.keys() <= {30}
    elif through := re.search(r"\[(x\d+|sp)\](,?)", text):  # vectors and atomics
        assert {address for _, address, *_ in accesses} == {value_of(through[1])}
        assert any(kind == STORE for kind, *_ in accesses) != bool(re.match(r"ld\d", name))
        old = number_of(operands[0 if name.startswith("cas") else 1])
        assert changed.keys() == {number_of(through[1]) if through[2] else old} - {None}
    else:
        assert not accesses and changed.keys() == {number_of(operands[0])} - {None}
        for value in set(changed.values()) - {None}:
            assert value == extend(result_of(name, operands[1:]), 4 if text[0] == "w" else 8)


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs gcc for arm64")
def test_every_instruction_of_the_c_library(tmp_path):
    check_library("aarch64", "libc.so.6", tmp_path, check)
