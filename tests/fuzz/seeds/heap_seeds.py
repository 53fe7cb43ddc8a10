"""Usage: heap_seeds.py DIRECTORY

Synthesises the memory of a sound process for each layout of glibc's malloc. Its pages are those
of the mappings in fuzz_heap.c.
"""

import platform
import struct
import sys
from pathlib import Path

BASE, PAGE = 0x4000000, 0x1000
REGION, CODE, DATA, BREAK, MAPPED, STACK, END = range(BASE, BASE + 7 * PAGE, PAGE)
DYNAMIC, HASH, SYMBOLS, STRINGS, RELOCATIONS, GETTER, VTABLE = range(CODE + 0x200, CODE + 0x900,
                                                                     0x100)
PARAMETERS, GLOBALS, TLS_SLOT = DATA + 0x900, DATA + 0xa00, DATA + 0xb00
SP, TLS, THREAD_POINTER = STACK + 0x100, STACK + 0x400, STACK + 0x440
IS_ARM = platform.machine() == "aarch64"


class Memory(bytearray):
    def put(self, address, form, *values):
        struct.pack_into(f"<{form}", self, address - BASE, *values)

    def words(self, address, *values):
        self.put(address, f"{len(values)}Q", *(value % 2**64 for value in values))

    def chunks(self, at, end, *sizes):
        """Returns their objects, and then the top chunk."""
        objects = []
        for size in sizes:
            self.words(at + 8, size | 1)
            objects.append(at + 16)
            at += size
        self.words(at + 8, (end - at) | 1)
        return *objects, at

    def link(self, address, to):
        self.words(address, to ^ address >> 12)


def add_libc(memory, minor):
    """It exports its version, and has one thread-local variable and one C++ class."""
    memory.put(CODE, "16s16xQ14x2H", b"\x7fELF\2\1", 64, 56, 4)
    for index, (kind, flags, address, size) in enumerate(
            [(1, 5, CODE, PAGE), (1, 6, DATA, PAGE), (2, 4, DYNAMIC, 96), (7, 4, DATA, 16)]):
        memory.put(CODE + 64 + 56 * index, "2I5Q", kind, flags, *[address - CODE] * 3, size, size)
    memory.words(DYNAMIC, 4, HASH, 5, STRINGS, 6, SYMBOLS, 7, RELOCATIONS, 8, 24)
    memory.put(HASH, "2I", 1, 1)
    memory.put(SYMBOLS, "I2xHQ", 0, 1, GETTER - CODE)
    memory.put(STRINGS, "32s", b"gnu_get_libc_version")
    memory.words(RELOCATIONS, TLS_SLOT - CODE, 1030 if IS_ARM else 18)
    memory.words(TLS_SLOT, TLS - THREAD_POINTER)
    # adr x0, .+16; ret, or lea rax, [rip+9]; ret
    code = "80000010c0035fd6" if IS_ARM else "488d0509000000c3"
    memory.put(GETTER, "16s8s", bytes.fromhex(code), b"2.%d" % minor)
    memory.words(VTABLE - 8, VTABLE, VTABLE, VTABLE + 16)  # the type_info is its own class's
    memory.put(VTABLE + 16, "16s", b"9type_info")


def add_arena(memory, minor, address, top, following, fastbin=0):
    top_field = address + (96 if minor < 43 else 8)
    if minor < 43:
        memory.words(address + 16, fastbin)
    memory.words(top_field, top)
    last_bin = top_field + 16 + 252 * 8
    memory.words(last_bin, last_bin - 16, last_bin - 16, 0, 0, following, 0, 1, PAGE, PAGE)


def process(minor):
    memory = Memory(END - BASE)
    add_libc(memory, minor)
    cache, cached, cached2, fast, fast2, free, typed, lost, ring, ring2, *chain, top = (
        memory.chunks(BREAK, MAPPED, 656 if minor < 42 else 768, *[32] * 4, 160, *[48] * 20))
    memory.words(typed - 16, 160, 48)  # which says that the chunk before it is free
    bins = 64 if minor < 42 else 76
    memory.put(cache, "H", 2)
    memory.words(cache + 2 * bins, cached)
    for address, to in (cached, cached2), (cached2, 0), (fast, fast2 - 16), (fast2, 0):
        memory.link(address, to)
    for address, to in [(ring, ring2), (ring2, ring), *zip(chain, chain[1:])]:
        memory.words(address + 8, to)

    arena = REGION + 48
    memory.words(REGION, arena, 0, PAGE)
    first_chunk = arena + (2208 if minor < 43 else 2112)
    of_stack, of_tls, of_global, its_top = memory.chunks(first_chunk, CODE, 32, 64, 96)
    add_arena(memory, minor, DATA, top, arena, fast - 16)
    add_arena(memory, minor, arena, its_top, DATA)

    memory.words(MAPPED, 0, (PAGE if minor < 43 else PAGE - 16) | 2, of_global)
    memory.put(PARAMETERS, "4xI16x3Q", 1, PAGE, PAGE, BREAK)
    memory.words(typed, VTABLE, chain[0], MAPPED + 16)
    memory.words(GLOBALS, typed, of_global)
    memory.words(SP, of_stack)
    memory.words(TLS, cache)
    memory.words(THREAD_POINTER + 32, of_tls)
    memory.words(END - 32, THREAD_POINTER, SP, free, chain[-1])
    return memory


for release in 36, 42, 43:
    Path(sys.argv[1], f"2.{release}").write_bytes(process(release))
