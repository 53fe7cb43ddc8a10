"""The text of each kind of value, and the name of its type, in real crashes.

A table has a line `name: type = value` for each variable. @ stands for any address but 0.
"""

import re
import shutil
import subprocess
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import machine, run

pytestmark = pytest.mark.skipif(bool(machine.TOOL_PREFIX), reason="it needs native compilers")

NODE = ('{next = @, label = @ "loop", where = {...}, whole = 67305985, bytes = {1, 2, 3, 4}, '
        'compare = @ <by_size>}')
PACKET = "{version = 5, delta = -3, urgent = true, colour = GREEN, stamp = 562949953421313}"
C = rf"""
count: int = 3
tiny: int8_t = -128
port: unsigned short = 65535
least: long = {-2**63}
most: unsigned long long = {2**64 - 1}
vast: __int128 = {-2**100}
vaster: unsigned __int128 = {2**128 - 1}
yes: _Bool = true
letter: char = 97 'a'
bell: char = 7 '\x07'
wide_letter: wchar_t = 233 'é'
third: float = 0.33333334
tenth: double = 0.1
sum: double = 0.30000000000000004
endless: double = -inf
no_number: double = nan
zero: double = -0
turn: complex double = 1.5 + -2i
colour: enum colour = BLUE
no_colour: enum colour = 3
access: enum access = MAY_READ | MAY_RUN
no_access: enum access = 5
slope: enum slope = DOWN
packet: struct packet = {PACKET}
point: struct point = {{x = 1, y = -2}}
points: struct point[2] = {{{{x = 1, y = 2}}, {{x = 3, y = 4}}}}
node: struct node = {NODE}
to_point: const struct point *const = @ -> {{x = 1, y = -2}}
null: struct point * = 0x0
wild: struct point * = @ -> <unreadable>
cycle: void * = @
to_cycle: void *** = @ -> @ -> @
compare: int (*)(const void *, const void *) = @ <by_size>
grid: int[2][3] = {{{{1, 2, 3}}, {{4, 5, 6}}}}
row: int (*)[3] = @ -> {{4, 5, 6}}
many: int[1000] = {{1, 2, {"0, " * 14}...}} (length 1000)
sized: int[] = {{7, 8, 9}}
text: const char * = @ "say \"é\"\n"
hostile: const char * = @ "\x1b[2J\xff\xe2\x80\xae\xc2\x9b"
endless_text: const char * = @ "{"x" * 200}"...
cut_text: const char * = @ "zzz"...
wild_text: const char * = @ <unreadable>
no_text: const char * = 0x0
words: const char *const[2] = {{@ "one", @ "two"}}
name: char[16] = "bob"
full: char[3] = "abc"
octets: uint8_t[3] = {{0, 127, 255}}
wide_text: const wchar_t * = @ "π\u{{202e}}"
hidden: struct hidden * = @ -> {{secret = 42}}
twin: struct twin * = @
"""

CXX = r"""
given: const std::string & = @ -> "a string too long for the object"
moved: shop::Item && = @ -> {name = "pen", price = {...}, sizes = {1, 2}, extra = 0x0}
ledger: shop::Ledger * = @ -> {balance = 12}
empty: std::string = ""
brief: std::string = "hi"
with_nul: std::string = "a\x00b"
wide: std::wstring = "wide π"
pairs: std::u16string = "😀"
view: std::string_view = "bcd"
none: std::vector<int> = {}
numbers: std::vector<int> = {1, 2, 3}
many: std::vector<int> = {7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, ...} (length 1000)
words: std::vector<std::string> = {"one", "two"}
rows: std::vector<std::vector<int>> = {{1}, {2, 3}}
bits: std::vector<bool> = {true, false, true}
pair: std::array<short, 2> = {4, 5}
atomic: std::atomic<int> = 6
owned: std::unique_ptr<shop::Counted> = @ -> {count = 2}
unowned: std::unique_ptr<shop::Counted> = 0x0
freed: std::unique_ptr<int, void (*)(void *)> = @ -> 8
shared: std::shared_ptr<int> = @ -> 9 (use count 2)
unshared: std::shared_ptr<int> = 0x0
weak: std::weak_ptr<int> = @ -> 9 (use count 2)
expired: std::weak_ptr<int> = @ (expired)
some: std::optional<int> = 5
nothing: std::optional<int> = nullopt
some_text: std::optional<std::string> = "yes"
size: shop::Size = Small
both: shop::Both = {count = 2, left = 3, right = 4}
own: shop::vector<int> = {a = 0x0, b = 0x0, c = 0x0}
letter: char32_t = 960 'π'
field: int shop::Counted::* = offset 0
method: int (shop::Item::*)(int) = @ <shop::Item::weigh(int)>
bad_string: std::string & = @ -> <invalid>
bad_vector: std::vector<int> & = @ -> <invalid>
bad_shared: std::shared_ptr<int> & = @ -> <invalid>
bad_optional: std::optional<int> & = @ -> <invalid>
""" + f'lengthy: std::string = "{"x" * 200}"... (length 5000)'

RUST = r"""
given: &str = "hello"
slice: &[u16] = [1, 2]
target: *mut u8 = @ -> <unreadable>
unit: () = ()
letter: char = 'é'
byte: u8 = 200
vast: i128 = -170141183460469231731687303715884105728
text: String = "a\xe2\x80\xae\n"
empty: String = ""
path: std::path::PathBuf = "/etc"
numbers: Vec<i32> = [1, 2, 3]
many: Vec<u8> = [7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, ...] (length 1000)
units: Vec<()> = [(), ()]
words: Vec<String> = ["one", "two"]
array: [f32; 2] = [1.5, 2]
boxed: Box<rusty::Point> = @ -> Point {x: 1, y: -2}
boxed_text: Box<str> = "box"
boxed_slice: Box<[i8]> = [-1, 1]
borrowed: &Vec<i32> = @ -> [1, 2, 3]
tuple: (u8, &str, rusty::Meters) = (1, "two", Meters(3.5))
order: rusty::Order = Order {name: "pen", at: Point {...}, note: Some(1)}
some: Option<u32> = Some(5)
none: Option<u32> = None
some_text: Option<String> = Some("yes")
no_text: Option<String> = None
no_box: Option<Box<u8>> = None
nested: Option<Option<bool>> = Some(None)
wide: Option<u128> = Some(1)
failed: Result<u8, &str> = Err("no")
ordering: core::cmp::Ordering = Less
shapes: [rusty::Shape; 3] = [Empty, Circle(0.5), Line {from: 1, to: 2}]
niches: [rusty::Niche; 3] = [Text("t"), First, Second]
list: rusty::List = Link(8, @ -> Link(7, @ -> Link(6, @)))
cell: core::cell::Cell<i32> = 4
counted: alloc::rc::Rc<i32> = @ -> 6 (use count 2)
shared: alloc::sync::Arc<String> = @ -> "arc" (use count 1)
"""


def variables_of(inquest, program, **options):
    report = run(inquest.wrap(program, format="json", variables="all",
                              **options)).died_of(SIGSEGV)
    assert report.crashed.functions[0].split("(")[0].endswith("show")
    return {variable["name"]: variable for variable in report.crashed.frames[0]["variables"]}


def check(variables, table):
    def line(name):
        value = re.sub(r"0x[1-9a-f][0-9a-f]*", "@", variables[name].get("value", "nothing"))
        return f"{name}: {variables[name]['type']} = {value}"

    expected = table.strip().splitlines()
    assert [line(each.partition(":")[0]) for each in expected] == expected


@pytest.mark.sanitized
@pytest.mark.parametrize("build", [
    "gcc", "clang", "gcc -gdwarf-2", "gcc -gz -fdebug-types-section",
    "gcc -gz -gdwarf-4 -fdebug-types-section"])
def test_c(inquest, compiler, build):
    cc, *flags = build.split()
    variables = variables_of(inquest, compiler.build("values/kinds*.c", "-O0", "-std=gnu17", *flags,
                                                     cc=cc))
    check(variables, C)
    assert variables["precise"]["value"].startswith("1.00000000000000000")  # 1 + 2 ** -60
    assert variables["node"]["value"].startswith("{next = 0x")


def build_cxx(compiler, cc, *flags):
    return compiler.build("values/library*.cc", "-O0", "-std=c++17", "-w", *flags, cc=cc)


@pytest.mark.sanitized
@pytest.mark.parametrize("build", [
    "g++", "clang++", "g++ -fdebug-types-section -D_GLIBCXX_USE_CXX11_ABI=0",
    "clang++ -gdwarf-4 -fdebug-types-section"])
def test_libstdcxx(inquest, compiler, build):
    cc, *flags = build.split()
    check(variables_of(inquest, build_cxx(compiler, cc, *flags)), CXX)


@pytest.mark.sanitized
def test_split_dwarf(inquest, compiler, tmp_path):
    # clang would leave its .dwo files in the current directory.
    program = build_cxx(compiler, "clang++", "-gsplit-dwarf",
                        f"-fdebug-compilation-dir={tmp_path}/")
    check(variables_of(inquest, program), CXX)


def test_type_units_from_the_cache(inquest, compiler, tmp_path):
    built = build_cxx(compiler, "clang++", "-gdwarf-4", "-fdebug-types-section")
    program = shutil.copy(built, tmp_path)
    subprocess.run([inquest.command, "index", f"--cache={tmp_path}", program], check=True)
    subprocess.run(["strip", program], check=True)
    check(variables_of(inquest, program, cache=tmp_path), CXX)


def test_libcxx(inquest, compiler, pytestconfig):
    unpacked = Path(pytestconfig.getoption("--build")).resolve() / "libcxx"
    headers = [path for root in (unpacked, Path("/"))
               for path in sorted(root.glob("usr/lib/llvm-*/include/c++/v1"))]
    if not headers:
        pytest.skip("`make libcxx-headers` unpacks the headers of libc++")
    program = build_cxx(compiler, "clang++", "-nostdinc++", f"-isystem{headers[0]}", "-nostdlib++",
                        "-l:libc++.so.1", "-l:libc++abi.so.1")
    check(variables_of(inquest, program), CXX)


@pytest.mark.sanitized
@pytest.mark.parametrize("rustc", sorted({"/usr/bin/rustc", shutil.which("rustc") or
                                          "/usr/bin/rustc"}))
def test_rust(inquest, compiler, rustc):
    check(variables_of(inquest, compiler.build("values/rusty.rs", "-Copt-level=0", cc=rustc)), RUST)


def test_types_that_dwz_has_moved(inquest, compiler, tmp_path):
    copies = [shutil.copy(build_cxx(compiler, "g++"), tmp_path / name) for name in "ab"]
    subprocess.run(["dwz", "-m", tmp_path / "common", *copies], check=True)
    check(variables_of(inquest, copies[0]), CXX)


def test_a_member_that_is_optimised_out(inquest, compiler):
    variables = variables_of(inquest, compiler.build("values/partly.c"))
    check(variables, "pair: struct pair = {kept = 7, lost = <optimised out>}")
    check(variables, "edge: struct pair * = @ -> {kept = 0, lost = <unreadable>}")


def test_a_terminal_gets_no_control_from_a_value(inquest, compiler):
    program = compiler.build("values/kinds*.c", "-O0", cc="gcc")
    result = subprocess.run(inquest.wrap(program, variables="all"), capture_output=True)
    assert result.returncode == -SIGSEGV
    text = result.stderr.decode()
    assert r'"\x1b[2J\xff\xe2\x80\xae\xc2\x9b"' in text
    assert text.replace("\n", "").isprintable()
