"""Bugs of the kinds that real programs have, each in several builds: one value each, and its own.

runtimes/test_corpus_managed.py has those in Go and JNI.
"""

from harness.corpus import Bug, assert_grouped, build_later_release

NULL, THROW = "null-dereference", "uncaught-exception"

CACHE = [
    Bug("get:{}", NULL, "value_length", "1ddd9ffe51a2dd93"),
    Bug("append:{}", NULL, "value_length", "38dc933409c78cc7"),
    Bug("retain:{}", NULL, "retain", "85b20dbcdee9a846"),
    Bug("set:{0} expire:{0} expire:{0}", "heap-corruption", "drop_value", "ec4d4af6f0ad6264"),
    Bug("set:_{0} trim:_{0}", "heap-corruption", "trim", "d7a97e37cede08a7"),
    Bug("set:{0} evict:{0}", "bad-call", "evict", "9b7c6ef5b010af1a"),
    Bug("config:{}", NULL, "configure", "234eef078ae36cfd"),
    Bug("rename:{}", "protected-access", "rename_server", "341140cfea4bbc24"),
    Bug("set:{0} keys:{0}", NULL, "compare_entries", "4e9bd7150b118e67"),
    Bug("load:{size}", "truncated-file", "checksum", "baab194336990bac"),
    Bug("close:{size}", "unmapped-access", "checksum", "93128042d8720d99"),
    Bug("set:{0} scan:*{0}", "stack-overflow", "match", "3fa992946b177476"),
    Bug("replicate:{}", "abort", "die", "759d1c77cb552232"),
    Bug("select:{size}", "abort", "die", "97f8bc0fd1813e8f"),
    Bug("stats:{}", "divide-by-zero", "print_stats", "30361954062ef8b4"),
]
# clang spells the function in an assertion's message otherwise.
CACHE_ASSERTIONS = [
    Bug("release:{}", "assertion", "release", "8f6a8fc311bc7738"),
    Bug("set:{0} release:{0}", "assertion", "release", "9cc61073199331e7"),
]
ORDERS = [
    Bug("order {}", NULL, "core::parse_order"),
    Bug("invoice {}", NULL, "core::save_invoice"),
    Bug("quantity {}", THROW, "shop::parse_quantity", "6d99273f910db9a9"),
    Bug("take {}", THROW, "shop::take_from_stock", "fa78879c46bc1c04"),
    Bug("line {}", THROW, "shop::price_of_line", "dc2b6825c05b8840"),
    Bug("first {}", NULL, "shop::first_price", "a528898b9276d2a4"),
    Bug("coupon {}", THROW, "shop::apply_coupon", "732213ea4f657830"),
    Bug("pay {}", THROW, "shop::pay", "2266c547a6723981"),
    Bug("import 4{digit}", "out-of-memory", "alloc::Pool::reserve"),
    Bug("undo {size}", THROW, "alloc::Pool::reserve"),
    Bug("receipt {}", "abort", "shop::send_receipt", "d912293ade044aaf"),
    Bug("export {}", "abort", "shop::Exporter::start", "e44f86451a40c39e"),
    Bug("rank {}", NULL, "shop::is_richer", "5d030ff119a38a88"),
    Bug("split {}", "stack-overflow", "shop::depth_of", "acdbba29f7fae665"),
]
INDEXER = [
    Bug("letter é{}", "panic", "indexer::first_letter", "e913cadd2d0c1e05"),
    Bug("marker é{}", "panic", "indexer::after_marker"),
    Bug("status {}", "panic", "indexer::status_code", "155ff92641d72144"),
    Bug("severity {}", "panic", "<alloc::vec::Vec<&str> as indexer::Level>::level"),
    Bug("latency {}", "panic", "<indexer::Span as core::fmt::Display>::fmt", "4b3644ed4e428244"),
    Bug("host {}", "panic", "indexer::host_number", "fff3532769e63518"),
    Bug("merge {}", "panic", "indexer::merge_segments"),
    Bug("header {}", NULL, "indexer::copy_header", "648860c3f37edf93"),
    Bug("body {}", NULL, "indexer::copy_body", "7d0c7b5349827227"),
    Bug("reserve {}", "out-of-memory", "indexer::reserve_postings"),
    Bug("alias @{}", "stack-overflow", "indexer::expand_alias", "9706ac0915859ee1"),
]


def test_c(inquest, compiler, tmp_path):
    first = compiler.build("corpus/cache.c")
    later = build_later_release("cache.c", tmp_path, "gcc", "-g", "-D_GNU_SOURCE", "-pthread")
    assert_grouped(inquest, CACHE + CACHE_ASSERTIONS, [first], [later])
    assert_grouped(inquest, CACHE, [compiler.build("corpus/cache.c", cc="clang")])


def test_cxx(inquest, compiler, tmp_path):
    """From release 15, libstdc++ checks unoptimised code, which makes one bug an assertion."""
    later = build_later_release("orders.cc", tmp_path, "clang++", "-g", "-std=c++17", "-pthread",
                                "-static-libstdc++", "-static-libgcc", "-D_GLIBCXX_NO_ASSERTIONS")
    assert_grouped(inquest, ORDERS, [compiler.build("corpus/orders.cc", "-std=c++17")], [later])


def test_rust(inquest, compiler, tmp_path):
    flags = ["--edition=2021", "-Cpanic=abort"]
    later = build_later_release("indexer.rs", tmp_path, "/usr/bin/rustc", "-g", *flags)
    assert_grouped(inquest, INDEXER, [compiler.build("corpus/indexer.rs", *flags)], [later])
