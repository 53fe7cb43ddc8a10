"""A fingerprint is the same for the same bug, and different for different ones."""

import json
import re
import shutil
from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, ROOT, machine, Report, output_of, run


@pytest.fixture
def program(compiler):
    return compiler.build("causes.cc", "-std=c++17")


@pytest.fixture
def fingerprint(inquest, program):
    def of(*arguments, program=program, **options):
        outcome = run(inquest.wrap(program, *arguments, format="json", **options))
        assert outcome.status == -outcome.report.signal.number
        return outcome.report.fingerprint
    return of


def test_different_bugs_differ(fingerprint):
    bugs = [["null_read"], ["null_write"], ["at_depth", "3"], ["assert", "1"], ["assert", "2"],
            ["out_of_range"], ["bad_alloc"], ["overflow"], ["double_free"], ["abort"]]
    assert len({fingerprint(*bug) for bug in bugs}) == len(bugs)


def test_depth_and_thread_do_not_count(fingerprint):
    assert len({fingerprint("at_depth", depth) for depth in ("0", "1", "7", "30", "500")}) == 1
    # The stack runs out at another spot each time, since its start is randomised.
    assert len({fingerprint(kind) for kind in ["overflow", "overflow_in_thread"] * 3}) == 1


def test_libc_symbols_do_not_count(fingerprint):
    assert fingerprint("double_free") == fingerprint("double_free", debug_dir="")


def test_a_rebuild_that_moves_lines_does_not_count(fingerprint, tmp_path):
    source = "\n" * 9 + "int padding(int x) { return x * 3; }\n"
    (tmp_path / "moved.cc").write_text(source + (ROOT / "tests/programs/causes.cc").read_text())
    output_of(["g++", "-O2", "-g", "-std=c++17", "-fno-optimize-sibling-calls", "-pthread",
               f"-I{PROGRAMS / machine.CPU}", "-o", "moved", "moved.cc"], cwd=tmp_path)
    for bug in ["assert", "1"], ["null_write"]:
        assert fingerprint(*bug, program=tmp_path / "moved") == fingerprint(*bug)


@pytest.mark.parametrize("kind", ["null_write", "overflow"])
def test_it_rests_on_offsets_until_show(inquest, program, fingerprint, tmp_path, kind):
    output_of(["strip", "-o", tmp_path / "stripped", program])
    outcome = run(inquest.wrap(tmp_path / "stripped", kind, format="json"))
    report = outcome.died_of(SIGSEGV)
    assert report.fingerprint_basis == "offsets-2"
    assert report.fingerprint == fingerprint(kind, program=tmp_path / "stripped")

    (tmp_path / "builds").mkdir()
    shutil.copy(program, tmp_path / "builds")
    (tmp_path / "report").write_text(outcome.stderr)
    shown = Report.only_one_in(output_of(
        [inquest.command, "show", "--format=json", "--debug-dir=builds", "report"], cwd=tmp_path))
    assert (shown.fingerprint_basis, shown.fingerprint) == ("names-2", fingerprint(kind))


def test_a_long_cycle_has_one_value(inquest, tmp_path):
    """The stack ends at another function of it each time, and few are seen twice from there."""
    (tmp_path / "cycle.c").write_text(
        "".join(f"int f{n}(void);" for n in range(30)) +
        "".join(f"int f{n}(void) {{ return f{(n + 1) % 30}() + 1; }}" for n in range(30)) +
        "int main(int argc, char **argv) { return argc > 1 ? f7() : f0(); }")
    output_of([machine.TOOL_PREFIX + "gcc", "-o", "cycle", "cycle.c"], cwd=tmp_path)
    assert len({run(inquest.wrap(tmp_path / "cycle", *arguments, format="json"))
                .died_of(SIGSEGV).fingerprint for arguments in [[], ["x"]] * 2}) == 1


def test_the_hash_itself_is_stable(crash):
    """People store fingerprints, so a change here needs a new basis."""
    assert crash("null_write").died_of(SIGSEGV).fingerprint == "8e4e58d850d17031"


def test_bad_alloc_keeps_its_value_as_an_uncaught_exception(inquest, compiler):
    """It is thrown from a plain function, since gcc's releases spell a lambda differently."""
    program = compiler.build("throws.cc", "-O0")
    report = run(inquest.wrap(program, "bad_alloc", format="json")).died_of(SIGABRT)
    assert (report.cause.kind, report.fingerprint) == ("out-of-memory", "da9647ee49ec4771")


def test_the_programs_own_handler_does_not_count(inquest, crash, tmp_path):
    """Its functions would take the places of those that tell one bug from another."""
    outcome = crash("with_logging_handler=abort", "null_write")
    report = outcome.died_of(SIGABRT)
    assert report.crashed.passes_through("log_and_give_up", "null_write")

    def after_renaming(function):
        text = outcome.stderr.replace(f'"{function}"', '"renamed"')
        (tmp_path / "report").write_text(text.replace('"names-2"', '"offsets-1"'))
        shown = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        return json.loads(shown)["fingerprint"]
    assert after_renaming("log_and_give_up") == report.fingerprint != after_renaming("null_write")


def test_an_older_report_starts_beneath_its_handler(inquest, crash, tmp_path):
    outcome = crash("with_logging_handler=abort", "null_write")
    stored = {**json.loads(outcome.stderr), "fingerprint": "0", "fingerprint_basis": "offsets-1"}
    assert [frame.pop("fault") for frame in stored["threads"][0]["frames"] if "fault" in frame]
    (tmp_path / "report").write_text(json.dumps(stored))
    shown = json.loads(output_of([inquest.command, "show", "--format=json", tmp_path / "report"]))
    assert shown["fingerprint"] == outcome.died_of(SIGABRT).fingerprint
    assert shown["fingerprint_basis"] == "names-2"


@pytest.fixture
def of_stack(inquest, tmp_path):
    """The fingerprint that `show` gives to these frames, over a main(). `image` is a path."""
    def compute(*frames, basis="offsets-1", **fields):
        frames = [{"function": frame} if isinstance(frame, str) else frame
                  for frame in (*frames, "main", "_start")]
        (tmp_path / "report").write_text(json.dumps({
            "inquest": "1", "schema": 1, "signal": {"name": "SIGABRT"}, "cause": {"kind": "abort"},
            "fingerprint": "stored", "fingerprint_basis": basis,
            "images": [{"path": frame.get("image", "shop")} for frame in frames],
            "threads": [{"frames": [
                {"address": hex(index + 1), "offset": "0x10", "trust": "cfi", **frame,
                 "image": index} for index, frame in enumerate(frames)]}], **fields}))
        shown = output_of([inquest.command, "show", "--format=json", tmp_path / "report"])
        return json.loads(shown)["fingerprint"]
    return compute


def images(names):
    return [{"function": "f", "image": name} for name in names.split()]


def functions(names, **fields):
    return [{"function": name.strip(), **fields} for name in names.split(";")]


RUNTIMES = [
    *images("""libc.so.6 libc-2.31.so libpthread.so.0 ld-musl-x86_64.so.1 ld-linux-aarch64.so.1
        libstdc++.so.6 libstdc++-6c27a8f1.so.6 libc++abi.so.1 libgcc_s.so.1 libinquest.so [vdso]
        libstd-5e3a41f0c29b7d68.so libjvm.so libasan.so.8 libclang_rt.asan-x86_64.so"""),
    *functions("""std::f; __gnu_cxx::f; __cxxabiv1::f; __cxa_throw; _Unwind_Resume; abort_message;
        __clang_call_terminate; operator new(unsigned long); __asan::Report(); __asan_memcpy;
        _ZNKSt6vectorIiSaIiEE2atEm; _ZSt9terminatev; _ZN10__cxxabiv111__terminateEPFvvE; puts@plt;
        <std::T>::f; <core::T>::f; <alloc::T>::f; <usize as core::T>::f; panic_abort::f; rust_panic;
        rust_begin_unwind; __rustc::f; _cgo_db9844e6c95f_Cfunc_crop; runtime.raise.abi0"""),
    *functions("core::f; alloc::f", file="a.rs"),
    *functions("""core::f; alloc::f; <[u8]>::to_vec; <str>::split_at; <&T as core::fmt::Debug>::fmt;
        <[shop::Item]>::sort; <fn() -> u8 as core::ops::FnOnce<()>>::call_once; hashbrown::raw::f;
        core::ptr::drop_in_place<shop::Item>; _ZN4core9panicking5panic17h0123456789abcdefE;
        _RNvNtCs1234_4core9panicking5panic""", source_language="rust"),
    *functions("<shop::Item as alloc::string::ToString>::to_string; {closure#0}",
               source_language="rust", file="/rustc/59807616/library/alloc/src/string.rs"),
    *functions("""runtime.gopanic; internal/bytealg.Count; sync.(*WaitGroup).Add; memeqbody;
        net/http.HandlerFunc.ServeHTTP; main._Cfunc_crop; main.f.deferwrap1; type:.eq.main.T;
        slices.Sort[go.shape.[]example.com/shop.T]""", source_language="go"),
]
PROGRAMS_OWN = [
    *images("libm.so.6 libcurl.so.4 ld-foo.so libstd-extras.so libc++utilities.so libjvmti_x.so"),
    *functions("""boost::f; __f; core::f(); alloc::Pool::take(); rust_panic_x; __rusty;
        runtime_init; _ZN4core5parseEv; _ZN5Stack4pushEv"""),
    *functions("abort_message; core::f; rust_panic; crosscall2", file="a.cc"),
    *functions("core::panicking::f(int)"),
    *functions("crop", file="with_cgo.go"),
    *functions("shop::total(int)", file="/usr/include/c++/12/bits/stl_vector.h"),
    *functions("""<shop::Item as core::fmt::Display>::fmt; <&shop::Item as core::ops::Add>::add;
        <u8 as shop::Priced>::price; <alloc::vec::Vec<T> as shop::Priced>::price; <shop::Item>::new;
        shop::<impl core::fmt::Debug for shop::Item>::fmt; core_foundation::f; exported;
        _ZN4shop3pay17h0123456789abcdefE; _RNvCs1234_4shop3pay""", source_language="rust"),
    *functions("""main.crop; shop/internal/cart.Add; go.uber.org/zap.New; runtimes.F;
        example.com/runtime.(*T).F""", source_language="go"),
]


def test_what_counts_as_the_runtime_is_stable(of_stack):
    """A change here needs a new basis too."""
    alone = of_stack("pay")
    assert [frame for frame in RUNTIMES if of_stack(frame, "pay") != alone] == []
    assert [frame for frame in PROGRAMS_OWN if of_stack(frame, "pay") == alone] == []


def test_a_stored_value_by_names_stays(of_stack):
    assert of_stack("pay", basis="names-1") == of_stack("pay", basis="names-2") == "stored"


def test_a_crash_of_the_jvm_itself_goes_by_its_own_frames(of_stack):
    def inside(function):
        frames = [{"address": "0x1", "trust": "cfi", "image": 0, "function": function}]
        return of_stack(images=[{"path": "libjvm.so"}], threads=[{"frames": frames}])
    assert inside("G1CollectedHeap::collect()") != inside("Compile::Optimize()")


def test_a_stack_that_goes_on_beyond_generated_code_keeps_its_value(of_stack):
    def of(*functions):
        frames = [{"address": hex(index + 1), "trust": "cfi",
                   **({"image": 0, "function": function} if function else {})}
                  for index, function in enumerate(functions)]
        return of_stack(threads=[{"frames": frames}])
    callers = None, "run_query", "main", "_start"
    assert of("divide", None) == of("divide", *callers) != of("compare", *callers)


@pytest.mark.parametrize("way_out", [
    functions("die; log_fatal; on_terminate; std::terminate()"),
    functions("fatal_error_exit; fatal_error; _Py_FatalErrorFunc"),
    functions("_g_log_abort; g_log_default_handler; g_logv; g_log"),
])
def test_a_long_way_to_abort_does_not_count(of_stack, way_out):
    assert of_stack(*way_out, "pay") == of_stack("pay") != of_stack(*way_out, "ship")


def test_a_short_way_to_abort_keeps_its_value(of_stack):
    assert of_stack("on_terminate", "std::terminate()", "pay") == of_stack("on_terminate", "pay")


def test_a_fault_on_the_way_to_abort_is_a_bug_of_its_own(of_stack):
    fault = {"cause": {"kind": "null-dereference"}}
    way_out = "flush", "log_fatal", "on_terminate", "std::terminate()"
    assert of_stack(*way_out, "pay", **fault) == of_stack(*way_out, "ship", **fault)


def test_a_stripped_runtime_takes_no_room(of_stack):
    def thrown(*frames):
        return of_stack(*({"offset": hex(frame)} if isinstance(frame, int) else frame
                          for frame in frames),
                        cause={"kind": "uncaught-exception"}, exception={"type": "int"})
    assert thrown(1, 2, 3, 4, 100) != thrown(1, 2, 3, 4, 200)
    shared = {"image": "libstdc++.so.6"}
    assert thrown(shared, 1, 2, 3, 100) == thrown(shared, 1, 2, 3, 200)


def test_a_guessed_name_does_not_count(of_stack):
    assert of_stack({"function": "f", "name_guessed": True}, "pay") == of_stack({}, "pay")


def test_folded_code_has_one_value_whichever_name_it_shows(of_stack):
    assert (of_stack({"function": "age", "shared_with": ["total"]}, "pay") ==
            of_stack({"function": "total", "shared_with": ["age"]}, "pay") != of_stack("pay"))


def test_a_fortran_module_does_not_count(of_stack):
    assert of_stack({"function": "physics::step", "file": "a.F90"}) == of_stack("step")


def test_names_that_are_now_demangled_keep_their_values(of_stack):
    assert of_stack({"function": "shop.Cart.pay(int*)", "file": "a.d"}) == of_stack("pay")
    in_rust = {"function": "physics::step", "source_language": "rust"}
    assert of_stack("physics::step") == of_stack("__physics_MOD_step") != of_stack(in_rust)


def test_a_message_with_data_does_not_count(of_stack):
    assert len({of_stack("pay", cause={"kind": "panic"}, abort_message=f"a.rs:1:2: no order {n}")
                for n in (1, 2)}) == 1


def test_tail_calls_take_no_room(of_stack):
    cause = {"kind": "stack-overflow"}
    rebuilt = [{"function": f"hop_{n}", "tail_call": True} for n in range(50)]
    turns = ["ping", "pong"] * 2
    assert of_stack(*rebuilt, *turns, cause=cause) == of_stack(*turns, cause=cause)


@pytest.mark.parametrize("arguments, function", [([], "deposit"), (["copy"], "copy")])
def test_wrappers_in_system_headers_are_not_the_programs(inquest, compiler, fingerprint, arguments,
                                                         function):
    plain, fortified = (compiler.build("wrappers.cc", *flags)
                        for flags in (["-O0"], ["-D_FORTIFY_SOURCE=2"]))
    assert fingerprint(*arguments, program=plain) == fingerprint(*arguments, program=fortified)
    outcome = run(inquest.wrap(fortified, *arguments, preset="friendly"))
    assert outcome.status == -SIGSEGV
    assert re.search(rf"^> #\d+ +{function}\(", outcome.stderr, re.MULTILINE)


@pytest.mark.parametrize("as_first_released", [False, True])
def test_show_names_the_cycle_of_an_overflow(inquest, program, tmp_path, as_first_released):
    output_of(["strip", "-o", tmp_path / "stripped", program])
    outcome = run(inquest.wrap(tmp_path / "stripped", "overflow", format="json"))
    assert "turns of stripped+0x" in outcome.died_of(SIGSEGV).cause.summary
    stored = json.loads(outcome.stderr)
    if as_first_released:
        stored["cause"] = {key: stored["cause"][key] for key in ("kind", "summary")}
    (tmp_path / "log").write_text(json.dumps(stored))
    shown = output_of([inquest.command, "show", f"--debug-dir={program.parent}", tmp_path / "log"])
    assert stored["cause"]["summary"].partition(" turns of ")[0] in shown
    assert re.search(r"^Cause: .* turns of p[io]ng -> p[io]ng$", shown, re.MULTILINE)
