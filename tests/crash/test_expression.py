"""The expression that faulted: each of its forms, and each place that it can be read from."""

import json
import re
import shutil
from signal import SIGFPE, SIGSEGV

import pytest

from harness import output_of, run
from harness.machine import CPU, TOOL_PREFIX
from harness.report import Report

pytestmark = pytest.mark.sanitized

NULL = "null pointer dereference: `{}` is null in `{}`"
BAD_CALL = "call through a null pointer: `{}` is null in `{}`"
# Each has the pointer that is null, and the expression.
IN_C = {
    "member": ("bank", "bank->rate"),
    "write_member": ("bank", "bank->fee"),
    "chain": ("account->bank", "account->bank->rate"),
    "long_chain": ("account->self->next", "account->self->next->bank"),
    "nested": ("account->bank", "account->bank->place.y"),
    "anonymous": ("account->bank", "account->bank->whole"),
    "through_union": ("account->either.bank", "account->either.bank->fee"),
    "bit_field": ("account->next", "account->next->is_open"),
    "star": ("number", "*number"),
    "element": ("account->scores", "account->scores[i]"),
    "record_element": ("banks", "banks[i].fee"),
    "array_member": ("account->branches[i]", "account->branches[i]->id"),
    "grid": ("account", "account->grid[i][2]"),
    "global": ("central", "central->rate"),
    "global_element": ("regions[i]", "regions[i]->fee"),
    "static_local": ("cached", "cached->rate"),
    "advanced": ("node", "node->count"),
    "late_argument": ("bank", "bank->rate"),
    "result": ("bank_of(...)", "bank_of(...)->rate"),
    "length": ("account->name", "strlen(account->name)"),
    "compare": ("account->name", "strcmp(..., account->name)"),
    "array_argument": ("account->bank", "strlen(account->bank->code)"),
    "lock": ("account->bank", "pthread_mutex_lock(&account->bank->lock)"),
    "duplicate": ("account->name", "strdup(account->name)"),
    "copy_from": ("from", "memcpy(..., from, ...)"),
    "copy_to": ("to", "memcpy(to, ...)"),
}
IN_CXX = {
    "reference": ("item", "item.weight"),
    "base": ("order->item", "order->item->price"),
    "unique": ("order->owned", "order->owned->weight"),
    "starred": ("order->owned", "order->owned->weight"),
    "shared": ("order->shared", "order->shared->weight"),
    "null_object": ("order->shape", "order->shape->area(...)"),
    "other_unit": ("order->shape", "order->shape->color"),
}
BUILDS = ["gcc -O0", "gcc -O2", "clang -O0", "clang -O2"]


@pytest.fixture
def build(compiler):
    def build_with(command="gcc -O2", source="in_c.c"):
        cc, *flags = command.split()
        if cc == "clang" and TOOL_PREFIX:
            pytest.skip("only gcc is set up to build for this CPU")
        if cc == "clang" and source != "in_c.c":
            cc = "clang++"
        return compiler.build(f"expressions/{source}", *flags, cc=None if cc == "gcc" else cc)
    return build_with


@pytest.fixture
def cause(inquest):
    def crash_by(program, fault, number=SIGSEGV, **options):
        return run(inquest.wrap(program, fault, format="json", **options)).died_of(number).cause
    return crash_by


def assert_named(cause, program, faults, **options):
    found = {fault: cause(program, fault, **options) for fault in faults}
    assert {fault: (it.summary, it.expression) for fault, it in found.items()} == \
        {fault: (NULL.format(*names), names[1]) for fault, names in faults.items()}


def some(*faults):
    return {fault: IN_C[fault] for fault in faults}


@pytest.mark.parametrize("command", [*BUILDS, "gcc -O2 -flto"])
def test_forms_of_c(build, cause, command):
    faults = dict(IN_C)
    if "-flto" in command:  # it changes what the function takes, and so its result gets no name
        del faults["result"]
    assert_named(cause, build(command), faults)


@pytest.mark.parametrize("command", BUILDS)
def test_forms_of_cxx(build, cause, command):
    # From release 15, libstdc++ checks unoptimised code, and aborts before some of these faults.
    program = build(f"{command} -D_GLIBCXX_NO_ASSERTIONS", "*.cc")
    assert_named(cause, program, IN_CXX)
    assert cause(program, "vector_element").expression == "order->items[i].weight"
    assert cause(program, "null_vtable").summary == \
        "null pointer dereference: the vtable pointer of `*order->blank` is null in " \
        "`order->blank->sides()`"


@pytest.mark.skipif(CPU != "x86_64", reason="only x86-64 changes a bit in one instruction")
def test_the_mask_tells_bit_fields_apart(build, cause):
    assert_named(cause, build(), {"flag": ("account->next", "account->next->is_frozen")})


@pytest.mark.parametrize("command", ["gcc -O2", "clang -O2"])
def test_what_follows_a_load_tells_members_apart(build, cause, command):
    assert_named(cause, build(command), {
        "read_field": ("account->next", "account->next->mode"),
        "signed_member": ("account->next", "account->next->amount")})


def test_a_word_that_is_put_back_lacks_the_field_that_was_assigned(build, cause):
    assert_named(cause, build(), {"write_field": ("account->next", "account->next->mode")})


@pytest.mark.parametrize("command", ["gcc -O2", "clang -O2"])
def test_a_bad_pointer_is_named_where_its_type_has_no_member_to_offer(build, cause, command):
    program = build(command)
    assert cause(program, "cast_bytes").expression == "((char *)account->opaque)[12]"
    assert cause(program, "header").expression == "((char *)account->unmapped)[-16]"
    # gcc 16 tests the two fields one after the other, and not under one mask.
    code = output_of([f"{TOOL_PREFIX}objdump", "--disassemble=several_fields", program])
    expected = "*account->lost" if "0x1fff" in code else "account->lost->kind"
    assert cause(program, "several_fields").expression == expected


def test_a_method_has_this(build, cause):
    assert_named(cause, build("gcc -O0", "*.cc"), {"method": ("this", "this->weight")})


def test_an_inlined_function_has_its_own_names_unless_it_is_the_standard_librarys(build, cause):
    assert_named(cause, build("clang -O2"), {"inlined": ("lender", "lender->rate")})
    assert_named(cause, build("gcc -O2", "*.cc"),
                 {"in_library": ("order->item", "order->item->parts")})


@pytest.mark.skipif(bool(TOOL_PREFIX), reason="rustc builds only for the machine's own CPU")
def test_rust(compiler, cause):
    program = compiler.build("expressions/in_rust.rs")
    assert_named(cause, program, {"": ("account.bank", "(*account.bank).rate")})


@pytest.mark.parametrize("command", BUILDS)
def test_other_kinds_of_fault(build, cause, command):
    program = build(command)
    assert cause(program, "call").summary == \
        BAD_CALL.format("account->notify", "account->notify(...)")
    for fault, kind, expression in [("wild", "wild-pointer", "account->wild->fee"),
                                    ("unmapped", "unmapped-access", "account->unmapped->fee"),
                                    ("read_only", "protected-access", "*account->constant")]:
        found = cause(program, fault)
        assert (found.kind, found.expression) == (kind, expression)
        assert found.summary.endswith(f", in `{expression}`")
    if CPU == "x86_64":  # no division faults on arm64
        assert cause(program, "divide", SIGFPE).summary == \
            "integer division by zero: `account->count` is zero"
        assert cause(program, "divide_long", SIGFPE).expression == "none"
        assert cause(program, "divide_widened", SIGFPE).expression in ("wide", "account->count")
        assert cause(program, "divide_cut", SIGFPE).summary == "integer division by zero"


def test_a_tail_call_is_named_in_the_function_that_made_it(build, cause):
    program = build("gcc -O2 -foptimize-sibling-calls")
    assert cause(program, "tail_call").summary == \
        "call through a null pointer, in `user->notify(...)`"
    assert_named(cause, program, {"tail_length": ("user->name", "strlen(user->name)")})
    assert cause(program, "sound_call").summary == "call through a null pointer"


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_a_sound_pointer_is_not_blamed_for_where_its_function_jumps(build, cause, cc):
    program = build(f"{cc} -O2 -foptimize-sibling-calls")
    assert cause(program, "forwarded").summary in (
        "call through a null pointer", "call through a null pointer, in `user->handle(...)`")


def test_an_argument_is_followed_through_the_c_library(build, cause):
    assert_named(cause, build(), {"print": ("log", "fprintf(log, ...)"),
                                  "fortified": ("input", "fgets(..., input)")})


@pytest.mark.parametrize("fault", ["no_output", "damaged_heap"])
def test_an_argument_is_not_blamed_for_the_c_librarys_own_pointers(build, cause, fault):
    found = cause(build(), fault)
    assert found.expression is None and "`" not in found.summary


@pytest.mark.parametrize("command", ["gcc -O2", "clang -O2"])
def test_what_is_not_certain_is_not_said(build, cause, command):
    program = build(command)
    aliases, cast = cause(program, "aliases"), cause(program, "cast")
    assert (aliases.summary, aliases.expression) == ("null pointer dereference: read of 0x8", None)
    assert (cast.summary, cast.expression) == ("null pointer dereference: `context` is null", None)
    assert cause(program, "replaced").expression in ("old->rate", None)
    assert cause(program, "either_way").expression in ("account->bank->rate", None)
    assert "wild" not in cause(program, "in_switch").summary


@pytest.mark.parametrize("flags", ["-gsplit-dwarf", "-gdwarf-4 -gz", "-no-pie -fno-pie",
                                   "-fPIC -fno-plt"])
def test_ways_to_build(build, cause, flags):
    program = build(f"gcc -O2 {flags}")
    assert_named(cause, program, some("chain", "global", "element", "length"))


def test_dwz(build, cause, tmp_path):
    program, twin = (shutil.copy(build(), tmp_path / name) for name in ("program", "twin"))
    output_of(["dwz", "-m", tmp_path / "common.debug", program, twin])
    assert_named(cause, program, some("chain", "global", "length"))


def split(program, directory):
    """A stripped copy, and a folder with its debug file."""
    (directory / "debug").mkdir()
    output_of([TOOL_PREFIX + "objcopy", "--only-keep-debug", program,
               directory / "debug/app.debug"])
    output_of([TOOL_PREFIX + "strip", "-o", directory / "app", program])
    return directory / "app", directory / "debug"


def test_the_cache_is_enough(build, cause, inquest, tmp_path):
    stripped, _ = split(build(), tmp_path)
    output_of([inquest.command, "index", f"--cache={tmp_path}/cache", build()])
    assert_named(cause, stripped, some("chain", "global", "length"), cache=tmp_path / "cache")


def show(inquest, report, directory, *flags):
    (directory / "report.json").write_text(json.dumps(report))
    return Report.only_one_in(output_of(
        [inquest.command, "show", "--format=json", *flags, directory / "report.json"]))


@pytest.mark.parametrize("command", ["gcc -O0", "gcc -O2"])
@pytest.mark.parametrize("keeps_program", [True, False])
def test_show_adds_it_later(build, inquest, tmp_path, command, keeps_program):
    stripped, debug = split(build(command), tmp_path)
    faults = some("chain", "global", "element", "length")
    reports = {fault: run(inquest.wrap(stripped, fault, format="json")).died_of(SIGSEGV)
               for fault in faults}
    if not keeps_program:
        stripped.unlink()
    for fault, report in reports.items():
        assert re.fullmatch("null pointer dereference: read of 0x.*", report.cause.summary)
        assert show(inquest, report, tmp_path).cause == report.cause
        shown = show(inquest, report, tmp_path, f"--debug-dir={debug}")
        assert shown.cause == {"kind": "null-dereference", "expression": faults[fault][1],
                               "summary": NULL.format(*faults[fault])}
        assert show(inquest, shown, tmp_path, f"--debug-dir={debug}").cause == shown.cause


@pytest.mark.parametrize("lead_up", [{"steps": "1,3e,z"}, {"steps": ""}, {"image": 99}])
def test_a_damaged_lead_up_costs_only_the_expression(build, inquest, tmp_path, lead_up):
    stripped, debug = split(build(), tmp_path)
    report = run(inquest.wrap(stripped, "chain", format="json")).died_of(SIGSEGV)
    report["cause"]["lead_up"].update(lead_up)
    shown = show(inquest, report, tmp_path, f"--debug-dir={debug}")
    assert shown.cause == report.cause
    assert shown.threads[0].frames[0].function == "chain"
