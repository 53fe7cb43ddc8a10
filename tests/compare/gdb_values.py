"""Run inside gdb: for each process id that it is sent, answers with the variables of each frame.

A value is a tree of the nodes that value_text.py describes, or None where gdb has none. For strings
and vectors the authority is the pretty printer that comes with the library.
"""

import json
import os
import sys

import gdb

FRAMES_MAX = 200
ELEMENTS_MAX = 16
CHARACTERS_MAX = 300
LEVELS_MAX = 7
FETCHED_MAX = 1 << 16
UNKNOWN = {}  # of a type that is empty, or that is not compared
# gdb 13 fails assertions over some values in pieces. Told not to quit, it interrupts the command.
FAILURES = (gdb.error, OverflowError, KeyboardInterrupt)
POINTERS = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
SCRATCH_REGISTERS = {"i386:x86-64": "rax rcx rdx rsi rdi r8 r9 r10 r11".split(),
                     "aarch64": [f"x{number}" for number in range(19)]}
RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)


def bytes_at(address, length):
    return bytes(gdb.selected_inferior().read_memory(address, min(length, CHARACTERS_MAX)))


def c_string(address):
    found = b""
    try:
        while len(found) < CHARACTERS_MAX and b"\0" not in found:
            found += bytes_at(address + len(found), 64 - (address + len(found)) % 64)
    except FAILURES:
        pass
    return found.partition(b"\0")[0]


def pointer(value, kind, level):
    is_reference = kind.code != gdb.TYPE_CODE_PTR
    node = {}
    try:
        node["address"] = int(value.referenced_value().address if is_reference else value)
    except (*FAILURES, TypeError):
        pass  # the optimiser has removed it
    target = kind.target().strip_typedefs()
    if node.get("address") and target.sizeof == 1 and target.code == gdb.TYPE_CODE_INT:
        node["c_string"] = c_string(node["address"]).hex()
    if target.code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC) and level < 2:
        try:
            node["target"] = describe(value.referenced_value(), level + 1)
        except FAILURES:
            pass
    return node if "address" in node or node.get("target") is not None else None


def sequence(length, element, level):
    return {"length": length,
            "elements": [describe(element(i), level + 1) for i in range(min(length, ELEMENTS_MAX))]}


def by_printer(printer, is_text, level):
    if is_text:
        text = printer.to_string()
        length = text.length
        return {"text": bytes_at(int(text.address), length).hex(), "length": length}
    pairs = zip(range(ELEMENTS_MAX), printer.children())
    return {"elements": [describe(child, level + 1) for _, (_, child) in pairs]}


def short_form(value, kind, level):
    name = kind.name or ""
    if name.startswith(("&[", "&mut [")):
        return sequence(int(value["length"]), lambda i: value["data_ptr"][i], level)
    if name in ("&str", "&mut str"):
        length = int(value["length"])
        return {"text": bytes_at(int(value["data_ptr"]), length).hex(), "length": length}
    if name.startswith(("std::__cxx11::basic_string<char,", "std::basic_string_view<char,")):
        return by_printer(gdb.default_visualizer(value), True, level)
    if name.startswith("std::vector<") and not name.startswith("std::vector<bool"):
        return by_printer(gdb.default_visualizer(value), False, level)
    if name == "alloc::string::String":
        return by_printer(gdb_providers.StdStringProvider(value), True, level)
    if name.startswith("alloc::vec::Vec<"):
        return by_printer(gdb_providers.StdVecProvider(value), False, level)
    return None


def members(value, kind, level):
    for field in kind.fields():
        if hasattr(field, "bitpos") and not field.artificial:
            try:
                node = describe(value[field], level + (0 if field.is_base_class else 1))
            except FAILURES:
                node = None
            if (field.is_base_class or not field.name) and node and "members" in node:
                yield from node["members"]
            else:
                yield field.name, node


def record(value, kind, level):
    fields = list(members(value, kind, level))
    node = {"members": fields}
    # gdb gives an enum of Rust only the field of its active variant, beside a nameless tag.
    if len(fields) == 1 and any(field.artificial and not field.name for field in kind.fields()):
        node = {"variant": fields[0][0], **(fields[0][1] or {})}
    elif not any(each for _, each in fields):
        return None if any(each is None for _, each in fields) else UNKNOWN
    try:
        return {**node, **(short_form(value, kind, level) or {})}
    except (*FAILURES, AttributeError, NameError, TypeError, ValueError):
        return node


def describe(value, level=0):
    try:
        kind = value.type.strip_typedefs()
        if kind.sizeof <= FETCHED_MAX:
            value.fetch_lazy()  # gdb 13 aborts over a base class of a lazy value in pieces
        if kind.code in POINTERS:
            return pointer(value, kind, level)
        if kind.code in RECORDS and level <= LEVELS_MAX and kind.fields():
            return record(value, kind, level)
        if kind.code == gdb.TYPE_CODE_ARRAY and kind.sizeof and level <= LEVELS_MAX:
            first, last = kind.range()
            node = sequence(last - first + 1, lambda i: value[first + i], level)
            return node if any(each is not None for each in node["elements"]) else None
        if value.is_optimized_out:
            return None
        if kind.code == gdb.TYPE_CODE_FLT:
            return {"real": repr(float(value)), "size": kind.sizeof}
        if kind.code == gdb.TYPE_CODE_ENUM:
            return {"number": int(value),
                    "names": {field.name.split("::")[-1]: field.enumval for field in kind.fields()}}
        if kind.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR):
            return {"number": int(value)} if kind.sizeof in (1, 2, 4, 8) else UNKNOWN
        return UNKNOWN
    except FAILURES:
        return None


def variables_of(frame):
    """Those of inner blocks first."""
    found = []
    try:
        block = frame.block()
    except RuntimeError:
        return found
    # In an inlined frame, gdb 13 takes an entry value from the wrong caller's registers.
    while frame.type() == gdb.INLINE_FRAME:
        frame = frame.older()
    while block and not block.is_static:
        for symbol in block:
            if symbol.is_argument or symbol.is_variable or (
                    symbol.is_constant and symbol.type.code != gdb.TYPE_CODE_ENUM):
                try:
                    node = describe(symbol.value(frame))
                except FAILURES:
                    node = None
                found.append((symbol.name, node))
        block = None if block.function else block.superblock
    return found


def stack_of(thread):
    thread.switch()
    frames = []
    frame = gdb.newest_frame()
    try:
        while frame and len(frames) < FRAMES_MAX:
            frame.select()
            frames.append({"address": hex(frame.pc()), "function": frame.name(),
                           "inlined": frame.type() == gdb.INLINE_FRAME,
                           "tail_call": frame.type() == gdb.TAILCALL_FRAME,
                           "variables": variables_of(frame)})
            frame = frame.older()
    except FAILURES:
        pass  # it has lost the stack, which then ends here
    return frames


def set_registers(values):
    gdb.newest_frame().select()
    for name, value in values.items():
        gdb.execute(f"with language c -- set ${name} = {value % 2**64:#x}")


def with_stale_marked(thread):
    """gdb takes a register that no callee saves to be unchanged in every caller, which it is only
    by luck. A caller's variable that follows when we change such registers is marked as stale."""
    frames = stack_of(thread)
    newest = gdb.newest_frame()
    saved = {name: int(newest.read_register(name))
             for name in SCRATCH_REGISTERS[newest.architecture().name()]}
    set_registers({name: value ^ 0x15a5a5a5 for name, value in saved.items()})
    disturbed = stack_of(thread)
    set_registers(saved)

    interrupted = next(i for i, frame in enumerate(frames) if not frame["inlined"]) + 1
    for frame, other in list(zip(frames, disturbed))[interrupted:]:
        if frame["address"] == other["address"]:
            frame["stale"] = [variable[0] for variable in frame["variables"]
                              if variable not in other["variables"]]
    return frames


sys.path += ["/usr/share/gcc/python", os.environ["RUST_PRINTERS"]]
try:
    import gdb_providers
except ImportError:
    pass  # String and Vec are then compared as far as a struct is
from libstdcxx.v6 import register_libstdcxx_printers  # noqa: E402

register_libstdcxx_printers(None)
for setting in ("backtrace past-main on", "confirm off", "auto-load python-scripts off",
                "max-value-size unlimited"):
    gdb.execute(f"set {setting}")
for setting in ("quit no", "corefile no", "backtrace off"):
    gdb.execute(f"maintenance set internal-error {setting}")
with open(int(os.environ["CHANNEL"]), "r+b", buffering=0) as channel:
    while pid := channel.readline():
        gdb.execute(f"attach {int(pid)}")
        stacks = {thread.ptid[1]: with_stale_marked(thread)
                  for thread in gdb.selected_inferior().threads()}
        gdb.execute("detach")
        with open(channel.fileno(), "wb", closefd=False) as buffered:
            buffered.write(json.dumps(stacks).encode() + b"\n")
