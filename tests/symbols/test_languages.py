"""Fortran's modules and C++'s coroutines, with DWARF and from symbols alone."""

from signal import SIGSEGV

import pytest

from harness import PROGRAMS, output_of, run

COROUTINES = {
    "function": "mill::grind(int, char const*)",
    "static": "mill::sift(long)",
    "template": "mill::weigh<double>(double)",
    "member": "mill::Wheel::turn(int) const",
    "operator": "mill::Wheel::operator()(char)",
}


def functions_of(inquest, *argv, **options):
    return run(inquest.wrap(*argv, format="json", **options)).died_of(SIGSEGV).crashed.functions


@pytest.mark.parametrize("symbolicate", ["full", "fast"])
@pytest.mark.parametrize("cc, level", [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O2")])
def test_a_coroutine_has_its_own_name(inquest, compiler, cc, level, symbolicate):
    program = compiler.build("names/coroutines.cc", "-std=c++20", level, cc=cc)

    def functions(kind):
        return functions_of(inquest, program, kind, symbolicate=symbolicate, debug_dir="")

    assert {kind: functions(kind)[0] for kind in COROUTINES} == COROUTINES
    assert functions("lambda")[0] in ("main::{lambda(int)#1}::operator()(int) const",
                                      "main::$_0::operator()(int) const")
    destroyed = functions("destroy")
    assert destroyed[:2] == ["mill::Sack::~Sack()", "mill::store()"]
    assert not [name for name in destroyed if "Frame" in (name or "")]


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-flto"]], ids=" ".join)
def test_fortran_keeps_its_modules(inquest, tmp_path, flags):
    output_of(["gfortran", "-g", *flags, PROGRAMS / "names/modules.f90", "-o", "app"], cwd=tmp_path)

    def functions(**options):
        return functions_of(inquest, tmp_path / "app", **options)

    assert functions()[:5] == ["physics::step::collide", "physics::step", "physics::advance",
                               "drive", "simulate"]
    if flags == ["-O0"]:
        assert functions(symbolicate="fast")[1:3] == ["physics::step", "physics::advance"]
        assert functions(demangle="no")[1] == "__physics_MOD_step"
