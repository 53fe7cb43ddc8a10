"""The formats of a cache entry, as docs/cache.md gives them, read and written without the product.

`released_entry` writes what the release of version 1 did. It must never change.
"""

import re
import struct
import subprocess
import zlib

from . import elf
from .process import output_of

PLAIN_BLOCK, PACKED_BLOCK = 64 * 1024, 16 * 1024
HEADER = struct.Struct("<8sQQQ136s")
PACKING = struct.Struct("<QQ")
BLOCK_ROW = struct.Struct("<QII")
MEMBER = struct.Struct("<QQQQ")
RANGE_ROW = struct.Struct("<5Q")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMTAB, STRTAB, NOTE, NOBITS, DYNSYM = 2, 3, 7, 8, 11
COMPRESSED = 0x800


def padded(data, size=8):
    return data + bytes(-len(data) % size)


def with_checksums(plain):
    blocks = (plain[start:start + PLAIN_BLOCK] for start in range(0, len(plain), PLAIN_BLOCK))
    return plain + b"".join(struct.pack("<I", zlib.crc32(block)) for block in blocks)


def version_1(build_id, members):
    """`members` is {role: (contents, path)}."""
    body = directory = b""
    for role, (contents, path) in members.items():
        body = padded(body)
        directory += MEMBER.pack(role, 0, HEADER.size + len(body), len(contents)) + path + b"\0"
        body += contents
    end = HEADER.size + len(body)
    header = HEADER.pack(b"INQCACHE", 1, end + len(directory), end, build_id.encode())
    return with_checksums(header + body + directory)


def was_kept(name, kind):
    if name.startswith(b".debug_"):
        return not name[len(b".debug_"):].startswith(
            (b"loc", b"mac", b"pub", b"gnu_pub", b"names", b"types", b"frame"))
    return kind in (SYMTAB, DYNSYM, STRTAB, NOTE) or name == b".gnu_debugaltlink"


def released_copy(file):
    """Of an ELF file whose sections are plain, or compressed with zlib."""
    table, = struct.unpack_from("<Q", file, 40)
    count, names_index = struct.unpack_from("<HH", file, 60)
    sections = list(SECTION.iter_unpack(file[table:table + count * SECTION.size]))
    copy, names = file[:64], b"\0"
    headers = SECTION.pack(0, 0, 0, 0, 0, count + 1, count, 0, 0, 0)
    for name_at, kind, flags, address, offset, size, *rest in sections[1:]:
        name = file[sections[names_index][4] + name_at:].partition(b"\0")[0]
        start = len(copy := padded(copy))
        if kind != NOBITS and was_kept(name, kind):
            stored = file[offset:offset + size]
            copy += zlib.decompress(stored[24:]) if flags & COMPRESSED else stored
            size = len(copy) - start
        else:
            kind = NOBITS
        headers += SECTION.pack(len(names), kind, flags & ~COMPRESSED, address, start, size, *rest)
        names += name + b"\0"
    headers += SECTION.pack(0, STRTAB, 0, 0, len(padded(copy)), len(names), 0, 0, 0, 0)
    copy = bytearray(padded(padded(copy) + names))
    struct.pack_into("<QQ", copy, 32, 0, len(copy))
    struct.pack_into("<4H", copy, 56, 0, SECTION.size, 0, 0xffff)
    return bytes(copy) + headers


def released_branches(debug_file):
    """For a program in which each function is in one piece."""
    rows = b""
    dump = output_of(["readelf", "--debug-dump=info,no-follow-links", debug_file])
    for unit in dump.split("Compilation Unit @ offset ")[1:]:
        unit_offset = int(unit.partition(":")[0], 0)
        for die in re.split(r"\n (?=<\d+><)", unit)[1:]:
            depth, offset = re.match(r"<(\d+)><(\w+)>", die).groups()
            if depth == "1":
                branch = int(offset, 16)
            if found := re.search(r"_subprogram.*_low_pc *: (\w+).*_high_pc *: (\w+)", die, re.S):
                start, size = int(found[1], 0), int(found[2], 0)
                rows += RANGE_ROW.pack(unit_offset, start, start + size, branch, 0)
    return rows


def released_sequences(debug_file):
    """For a program of one unit, whose line program is the first."""
    dump = output_of(["readelf", "--debug-dump=rawline,no-follow-links", debug_file])
    unit = RANGE_ROW.unpack_from(released_branches(debug_file))[0]
    rows, done = b"", None
    sequence = r"(?s)\[(0x\w{8})\](.*?)\[(0x\w{8})\][^\n]*End of Sequence"
    for start, steps, last in re.findall(sequence, dump):
        done = done or int(start, 0)
        addresses = [int(at, 0) for at in re.findall(r"(?:Address|PC)[^\n]*? to (0x\w+)", steps)]
        rows += RANGE_ROW.pack(unit, min(addresses), max(addresses), int(start, 0) - done,
                               int(last, 0) + 3 - int(start, 0))
    return rows


def released_entry(debug_file):
    return version_1(elf.build_id(debug_file), {
        1: (released_copy(debug_file.read_bytes()), bytes(debug_file)),
        5: (released_branches(debug_file), b""), 6: (released_sequences(debug_file), b"")})


def packed_blocks(entry):
    """The (offset, size, checksum) of each, in an entry of version 2."""
    packed_size, plain_offset = PACKING.unpack_from(entry, HEADER.size)
    table_size = packed_size // PACKED_BLOCK * BLOCK_ROW.size
    return list(BLOCK_ROW.iter_unpack(entry[plain_offset - table_size:plain_offset]))


def unfiltered(data):
    block, last, at = bytearray(), [0] * 8, 0
    while (escape := data.find(0xf7, at)) >= 0:
        block += data[at:escape]
        series, at = data[escape + 1], escape + 2
        if series == 0xff:
            block.append(0xf7)
            continue
        length = next(i for i in range(1, 6) if data[at + i - 1] < 0x80)
        step = sum((byte & 0x7f) << 7 * i for i, byte in enumerate(data[at:at + length]))
        at += length
        last[series] += step - ((data[at - 1] >= 0x40) << 7 * length)
        block += struct.pack("<I", last[series] % 2**32)
    return block + data[at:]


def contents_of(entry):
    """Of an entry of version 2. Every checksum must match."""
    size = HEADER.unpack_from(entry)[2]
    packed_size, plain_offset = PACKING.unpack_from(entry, HEADER.size)
    contents = bytearray()
    for offset, length, checksum in packed_blocks(entry):
        block = unfiltered(subprocess.run(["zstd", "-d"], input=entry[offset:offset + length],
                                          stdout=subprocess.PIPE, check=True).stdout)
        assert (len(block), zlib.crc32(block)) == (PACKED_BLOCK, checksum)
        contents += block
    plain = entry[plain_offset:plain_offset + size - packed_size]
    assert entry[plain_offset:] == with_checksums(plain)
    return bytes(contents) + plain


def members_of(contents):
    _, _, end, at, _ = HEADER.unpack_from(contents)
    members = {}
    while at < end:
        role, _, offset, size = MEMBER.unpack_from(contents, at)
        path = contents[at + MEMBER.size:].partition(b"\0")[0]
        members[role] = contents[offset:offset + size], path
        at += MEMBER.size + len(path) + 1
    return members
