"""Run inside gdb, on x86-64: turns sampled accesses of its program into faults, and judges them.

JOB holds the settings. Each sample becomes a line of JSON in the file that they name.
"""

import json
import os
import random
import re
import signal
import threading
from pathlib import Path

import gdb

JOB = json.loads(os.environ["JOB"])
PAUSE_SECONDS = (0.001, 0.02)
STEPS_MAX = 40
NEAR_THE_STACK = 8 << 20
OPERAND = re.compile(r"(?<![:\w-])(-?0x\w+)?\((%r\w+)(?:,(%r\w+),(\d))?\)")
NO_PLAIN_ACCESS = re.compile(r"\b(lea|nop|prefetch|rep|bt)|%rip|%[defg]s:")
SCALARS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_FLT, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_PTR)
chance = random.Random(JOB["seed"])


def quietly(command):
    return gdb.execute(command, to_string=True)


def register(name):
    return int(gdb.newest_frame().read_register(name.lstrip("%"))) % 2**64


def is_running():
    return gdb.selected_inferior().pid != 0


def run_for_a_while():
    """It starts again if it ends."""
    while True:
        if not is_running():
            quietly("tbreak main")
            quietly("run")
        process = os.pidfd_open(gdb.selected_inferior().pid)
        timer = threading.Timer(chance.uniform(*PAUSE_SECONDS), interrupt, [process])
        timer.start()
        quietly("continue")
        timer.cancel()
        timer.join()
        os.close(process)
        if is_running():
            return


def interrupt(process):
    try:
        signal.pidfd_send_signal(process, signal.SIGUSR1)
    except ProcessLookupError:
        pass


def instruction():
    frame = gdb.newest_frame()
    return frame.architecture().disassemble(frame.pc())[0]["asm"]


def is_of_a_switch():
    frame = gdb.newest_frame()
    texts = [line["asm"] for line in frame.architecture().disassemble(frame.pc(), count=3)]
    return re.fullmatch(r"movslq .*,4\).*;add .*;(notrack )?jmp +\*%\w+", ";".join(texts))


def kind_of_access(address):
    source = gdb.newest_frame().find_sal().symtab
    if not source or source.filename.endswith((".S", ".s")):
        return "assembly, or no DWARF"
    if is_of_a_switch() or re.search(r"^vtable for | section \.got",
                                     quietly(f"info symbol {address}")):
        return "compiler's table"
    is_in_libc = re.search(r"/(libc\.so|ld-linux)", gdb.solib_name(register("pc")) or "")
    return "C library's source" if is_in_libc else "program's source"


def address_accessed():
    """Through a pointer, and off the stack."""
    text = instruction()
    operand = OPERAND.search(text)
    if not operand or NO_PLAIN_ACCESS.search(text):
        return None
    offset, base, index, scale = operand.groups()
    address = (int(offset or "0", 16) + register(base) +
               (register(index) * int(scale) if index else 0)) % 2**64
    return address if abs(address - register("rsp")) > NEAR_THE_STACK else None


def next_access(seen):
    """Each instruction is taken once, or hot loops would be all that is measured."""
    while True:
        run_for_a_while()
        quietly(f"stepi {chance.randrange(1, STEPS_MAX)}")
        for _ in range(STEPS_MAX):
            if not is_running():
                break
            if register("pc") not in seen and (address := address_accessed()):
                seen.add(register("pc"))
                return address
            quietly("stepi")


def cause_in_a_copy(address):
    """None if the copy did not fault just there, or lost a page that the hook needs."""
    path = Path(JOB["report"])
    path.unlink(missing_ok=True)
    pc = register("pc")
    quietly(f"set *(long *)&copy_page_to_unmap = {address & -4096}")
    quietly("signal SIGUSR2")
    assert register("pc") == pc
    if not path.exists():
        return None
    report = json.loads(path.read_text())
    thread = next(thread for thread in report["threads"] if thread.get("crashed"))
    is_there = int(thread["frames"][0]["address"], 16) == pc
    return report.get("cause") if is_there else None


def frames_here():
    """The function and the calls inlined in it. gdb hides those that begin here until it steps."""
    functions, block = 0, gdb.block_for_pc(register("pc"))
    while block:
        functions += bool(block.function)
        block = block.superblock
    while True:
        frames = [gdb.newest_frame()]
        while frames[-1].type() == gdb.INLINE_FRAME:
            frames.append(frames[-1].older())
        if len(frames) >= functions:
            return frames
        quietly("step")


def extents_of(expression):
    """The bytes that it stands for, in each of the frames here in which it means something."""
    for frame in frames_here():
        frame.select()
        try:
            value = gdb.parse_and_eval(expression)
            if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
                yield range(int(value.address), int(value.address) + 8)
                value = value.referenced_value()
            if value.address is not None:
                yield range(int(value.address), int(value.address) + max(value.type.sizeof, 1))
        except gdb.error:
            pass


def is_scalar_local(expression):
    """Its own place is never off the stack, though DWARF may point to an equal value there."""
    symbol = gdb.lookup_symbol(expression, gdb.block_for_pc(register("pc")))[0]
    return bool(symbol and symbol.needs_frame and symbol.type.strip_typedefs().code in SCALARS)


def sample(seen):
    address = next_access(seen)
    frame = gdb.newest_frame()
    place = frame.find_sal()
    result = {"place": f"{frame.name()} at {place.symtab and place.symtab.filename}:{place.line}",
              "kind": kind_of_access(address),
              "pc": quietly("info symbol $pc").strip(), "instruction": instruction()}
    if cause := cause_in_a_copy(address):
        expression = cause.get("expression")
        extents = list(extents_of(expression.removesuffix("()"))) if expression else []
        return {**result, "cause": cause, "is_evaluated": bool(extents),
                "is_scalar_local": bool(expression) and is_scalar_local(expression),
                "is_accessed": any(address in extent for extent in extents),
                "is_just_before": any(address + len(extent) == extent.start for extent in extents)}


for setting in ("confirm off", "auto-load python-scripts off", "may-call-functions off",
                "suppress-cli-notifications on", f"exec-wrapper env {JOB['environment']}"):
    quietly(f"set {setting}")
quietly("handle SIGUSR1 stop print nopass")
quietly("handle SIGUSR2 nostop noprint pass")
with open(JOB["samples"], "w") as samples:
    seen, count = set(), 0
    while count < JOB["count"]:
        if result := sample(seen):
            print(json.dumps(result), file=samples, flush=True)
            count += 1
quietly("kill")
