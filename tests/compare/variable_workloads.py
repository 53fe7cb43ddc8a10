"""Optimised programs with DWARF: Debian's, and some that are built from the sources that it ships.

Where a few lines of ours drive a library, nearly all frames are the library's.
"""

import subprocess

import workloads
from compare_accesses import CONTAINERS, file_of_gcc

ZLIB_EXAMPLE = "/usr/share/doc/zlib1g-dev/examples/enough.c"

COLLECTIONS = """
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
fn main() {
    let text = std::fs::read_to_string(std::env::args().nth(1).unwrap()).unwrap();
    let words: Vec<&str> = text.split_whitespace().collect();
    for part in words.chunks(500).cycle() {
        let mut places: BTreeMap<String, VecDeque<usize>> = BTreeMap::new();
        let mut shares: HashMap<&str, f64> = HashMap::new();
        for (at, word) in part.iter().enumerate() {
            places.entry(word.to_lowercase()).or_default().push_back(at);
            *shares.entry(word).or_insert(0.0) += 1.0 / part.len() as f64;
        }
        let mut rows: Vec<(String, Option<usize>)> = places.iter()
            .map(|(word, at)| (word.chars().rev().collect(), at.get(1).copied())).collect();
        rows.sort();
        let heap: BinaryHeap<_> = rows.iter().map(|(word, _)| word.replace("e", "é")).collect();
        println!("{} {}", heap.into_sorted_vec().join(",").len(), shares.len());
    }
}
"""


def built(command, source, arguments):
    def workload(directory):
        subprocess.run([*command.split(), "-g", "-o", directory / "program"], input=source,
                       text=True, check=True)
        return [[directory / "program", *arguments(directory)]]
    return workload


def enough(compiler):
    return built(f"{compiler} {ZLIB_EXAMPLE}", "", lambda directory: ["286", "9", "15"])


def on_prose(command, source):
    return built(f"{command} -", source, lambda directory: [workloads.prose(directory)])


def gold(directory):
    return [["ld.gold", "-r", "-o", "linked", "--compress-debug-sections=zlib", "--whole-archive",
             file_of_gcc("libstdc++.a"), file_of_gcc("libasan.a")]]


WORKLOADS = {
    "python3": workloads.python3,
    "python3-dbg": workloads.python3_dbg,
    "perl": workloads.perl,
    "gold": gold,
    "enough-gcc": enough("gcc -O2"),
    "enough-clang": enough("clang -O2"),
    "containers-gcc-lto": on_prose("g++ -O2 -flto -xc++", CONTAINERS),
    "containers-clang": on_prose("clang++ -O2 -xc++", CONTAINERS),
    "containers-clang-lto": on_prose("clang++ -O2 -flto -fuse-ld=lld -xc++", CONTAINERS),
    "collections-rust": on_prose("rustc -O", COLLECTIONS),
    "collections-rust-lto": on_prose("/usr/bin/rustc -O -Clto", COLLECTIONS),
}
