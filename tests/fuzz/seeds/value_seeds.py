"""Writes seeds for tests/fuzz/fuzz_values.c: small types that are shaped like the libraries'."""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = """
namespace std {
inline namespace __cxx11 { template <class C, class A> struct basic_string { C *p; long n[3]; }; }
inline namespace __1 { template <class T> struct weak_ptr { T *p; long *control; }; }
template <class T> struct allocator {};
template <class T, class A = allocator<T>> struct vector : A { T *begin, *end, *limit; };
template <class T> struct unique_ptr { T *p; void (*deleter)(T *); };
template <class T> struct optional { T value; bool engaged; };
template <class T> struct span { T *p; long n; };
}
enum flags { A = 1, B = 2, C = 8 } flags;
struct base { short s : 5; __int128 vast; long double real; _Complex float turn; };
struct node : virtual base { node *next; union { wchar_t wide[4]; float f; }; } node;
struct declared *declared;
std::basic_string<char, std::allocator<char>> text;
std::vector<std::optional<double>> vector;
std::unique_ptr<base> unique;
std::weak_ptr<const char *> weak;
std::span<char16_t> span;
int grid[2][3], (*function)(int, ...), (base::*method)();
"""
RUST = """
#![no_std]
pub enum Shape { Empty, Circle(f32), Line { from: u8, to: char } }
#[no_mangle] pub static SHAPES: [Option<Shape>; 2] = [None, None];
#[no_mangle] pub static SLICES: (&str, &[u16], ()) = ("", &[], ());
"""
MEMORY = (b"std::map<long int, std::less<int*> >\0".ljust(40) +
          struct.pack("<24Q", *[8, 2, 24, 0, 1, 1] * 4))


def seed_of(library):
    def section(name):
        subprocess.run(["objcopy", f"--dump-section=.debug_{name}={library}.part", library],
                       check=True)
        return Path(f"{library}.part").read_bytes()
    parts = [section(name) for name in ("abbrev", "info", "str")]
    return struct.pack("<3H", *map(len, parts)) + b"".join(parts) + MEMORY


def main(folder):
    folder.mkdir(exist_ok=True)
    commands = {"cxx": (SOURCE, "clang++ -xc++ -gdwarf-4 -shared -fPIC -nostdlib"),
                "rust": (RUST, "/usr/bin/rustc -g --crate-type=lib --emit=obj")}
    with tempfile.TemporaryDirectory() as directory:
        for name, (source, command) in commands.items():
            built = f"{directory}/{name}"
            subprocess.run([*command.split(), "-", "-o", built], input=source, text=True,
                           check=True)
            if name == "rust":  # an object's DWARF is not yet relocated
                subprocess.run(["gcc", "-shared", "-nostdlib", built, "-o", built + ".so"],
                               check=True)
                built += ".so"
            (folder / name).write_bytes(seed_of(built))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
