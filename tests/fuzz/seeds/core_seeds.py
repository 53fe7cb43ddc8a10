"""Usage: core_seeds.py DIRECTORY. Writes small cores for this CPU: the kernel's kind, and ours."""

import platform
import struct
import sys
from pathlib import Path

MACHINE, REGISTERS = {"x86_64": (62, 27), "aarch64": (183, 34)}[platform.machine()]
PAGE, BASE, STACK = 4096, 0x400000, 0x7ff000
PT_LOAD, PT_NOTE, ET_DYN, ET_CORE = 1, 4, 3, 4
HEADER_SIZE, SEGMENT_SIZE = 64, 56
OURS = 0x494e5101


def elf(kind, segments):
    """Each segment is (type, flags, offset, address, size in the file, size in memory)."""
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQI6H", kind, MACHINE, 1, 0, HEADER_SIZE, 0, 0, HEADER_SIZE, SEGMENT_SIZE,
        len(segments), 0, 0, 0)
    return header + b"".join(struct.pack("<II6Q", *segment[:4], 0, *segment[4:], 4)
                             for segment in segments)


def note(owner, kind, content):
    def padded(data):
        return data + bytes(-len(data) % 4)
    return struct.pack("<III", len(owner) + 1, len(content), kind) + padded(owner + b"\0") + \
        padded(content)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def core(path, extra):
    build_id = note(b"GNU", 3, bytes(range(20)))
    at = HEADER_SIZE + 2 * SEGMENT_SIZE
    image = elf(ET_DYN, [(PT_LOAD, 5, 0, 0, 2 * PAGE, 2 * PAGE),
                         (PT_NOTE, 4, at, at, len(build_id), len(build_id))]) + build_id
    status = struct.pack("<12xH18xi76x", 11, 7) + words(*[BASE + 256] * REGISTERS, 0)
    notes = b"".join([
        note(b"CORE", 1, status),
        note(b"CORE", 3, struct.pack("<24xi12x16s80x", 7, b"seed")),
        note(b"CORE", 0x53494749, struct.pack("<iii4xQ104x", 11, 0, 1, 16)),
        note(b"CORE", 6, words(3, BASE + HEADER_SIZE, 9, BASE, 31, STACK, 0, 0)),
        note(b"CORE", 0x46494c45, words(1, PAGE, BASE, BASE + 2 * PAGE, 0) + path + b"\0"),
        note(b"CORE", 2, bytes(528)),
        extra,
    ])
    start = HEADER_SIZE + 3 * SEGMENT_SIZE
    memory = start + len(notes)
    return elf(ET_CORE, [(PT_NOTE, 0, start, 0, len(notes), 0),
                         (PT_LOAD, 5, memory, BASE, PAGE, 2 * PAGE),
                         (PT_LOAD, 6, memory, STACK, PAGE, PAGE)]) + \
        notes + image.ljust(PAGE, b"\0")


directory = Path(sys.argv[1])
directory.mkdir(parents=True, exist_ok=True)
(directory / "kernel").write_bytes(core(b"/bin/seed (deleted)", b""))
(directory / "ours").write_bytes(core(b"/lib/libc.so.6", b"".join(
    note(b"INQUEST", OURS + index, content) for index, content in enumerate([
        struct.pack("<i16s", 7, b"main"), struct.pack("<ii48x", 11, 1),
        b"400000-402000 r-xp 00000000 08:01 42 /lib/libc.so.6\n", b"host\0", words(1 << 60)]))))
