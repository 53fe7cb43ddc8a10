"""Usage: go_seeds.py DIRECTORY

Writes a Go process of one page in each format of the table: a few functions, a thread and a panic.
"""

import struct
import sys
from pathlib import Path

BASE = 0x10000
NOTE, TEXT, TABLE, TREE, TYPE = 0xe8, 0x100, 0x200, 0x7c0, 0x7e0
MODULE, BSS, THREAD, SYSTEM_G, USER_G, STACKS = 0x840, 0x9c0, 0xa00, 0xb00, 0xc00, 0xe00
FUNCTIONS = ["main.f", *(f"runtime.{name}" for name in (
    "systemstack", "mcall", "morestack", "asmcgocall", "cgocallback", "sigpanic", "throw.func1"))]
FUNCTION_SIZE = 32


def process(is_new):
    page = bytearray(4096)

    def put(at, data):
        page[at:at + len(data)] = data

    def words(at, *values):
        put(at, struct.pack(f"<{len(values)}Q", *values))

    def pointers(at, *offsets):
        words(at, *(BASE + offset for offset in offsets))

    put(0, struct.pack("<16sHHI3QI6H", b"\x7fELF\2\1\1", 2, 62, 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0))
    for index, (kind, flags, start, end) in enumerate(
            [(1, 5, 0, MODULE), (1, 6, MODULE, len(page)), (4, 4, NOTE, TEXT)]):
        put(64 + 56 * index, struct.pack("<2I6Q", kind, flags, start, BASE + start, 0, end - start,
                                         end - start, 4))
    put(NOTE, struct.pack("<3I4s", 4, 0, 4, b"Go"))

    names = "".join(name + "\0" for name in FUNCTIONS).encode()
    # At 1, 4, 7 and 10: the frame's size, the file, the line, and a call inlined in the first half.
    values = bytes([0, 18, 32, 0, 2, 32, 0, 8, 32, 0, 2, 16, 1, 16, 0, 0])
    rows, records = b"", b""
    for index, name in enumerate(FUNCTIONS):
        entry = index * FUNCTION_SIZE
        rows += struct.pack("<2I", entry, 8 * len(FUNCTIONS) + 8 + len(records))
        records += struct.pack("<9I", entry, names.index(name.encode()), 0, 0, 1, 4, 7, 3, 0)
        records += bytes(4 * is_new) + struct.pack("<4B7I", 0, 2 * bool(index), 0, 4, 0, 0, 10,
                                                   0, 0, 0, 0)
    rows += struct.pack("<2I", len(FUNCTIONS) * FUNCTION_SIZE, 0)
    offsets, slices, at = [], [], 72
    for part in names, bytes(4), b"a.go\0", values, rows + records:
        put(TABLE + at, part)
        offsets.append(at)
        slices += [BASE + TABLE + at, len(part), len(part)]
        at += len(part)
    put(TABLE, struct.pack("<I4B8Q", 0xfffffff0 + is_new, 0, 0, 1, 8, len(FUNCTIONS), 1, 0,
                           *offsets))
    put(TREE + (8 if is_new else 16), struct.pack("<I", 20))
    words(MODULE, BASE + TABLE, *slices, slices[-3], len(FUNCTIONS) + 1)
    pointers(MODULE + 22 * 8, TEXT, TABLE, 0, 0, 0, 0, BSS, BSS + 8)
    pointers(MODULE + (37 if is_new else 35) * 8, TYPE, MODULE, TABLE, TREE)

    gobuf, panic = 6 if is_new else 7, STACKS + 0x1c0
    pointers(BSS, THREAD)
    for index, goroutine in (0, SYSTEM_G), (3 + gobuf, SYSTEM_G), (17 + gobuf, USER_G):
        pointers(THREAD + 8 * index, goroutine)
    for goroutine, low in (SYSTEM_G, STACKS), (USER_G, STACKS + 0x100):
        pointers(goroutine, low, low + 0x100, 0, 0, panic, 0, THREAD, low, TEXT + 8)
    words(USER_G + 0x100, 11, 0, 0, 0, 1, 8, BASE + TEXT)
    put(TYPE, struct.pack("<2QI4B2Q2i", 8, 0, 0, 0, 8, 8, 24 if is_new else 2, 0, 0, 48, 0)
        + b"\0\6main.T")
    pointers(STACKS + 0x100, TEXT, TEXT + 7 * FUNCTION_SIZE, TABLE + 72)
    words(STACKS + 0x118, 6)
    pointers(panic + 8 * (not is_new), TYPE, STACKS + 0x110)
    return page


for name, is_new in ("1.18", False), ("1.20", True):
    Path(sys.argv[1], name).write_bytes(process(is_new))
