"""The allocation recorder, as the program itself can see it in memory."""

import subprocess

import pytest

from harness import output_of, run

LIBRARIES = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
             "mimalloc": "libmimalloc.so"}
RECORDING, MALLOC_IN_PROGRAM, MALLOC_IN_LIBRARY, SANITIZED = "1\n", "2\n", "3\n", "4\n"


@pytest.fixture
def tracked(inquest):
    """Runs a program that checks its own records, and returns what it printed."""
    def run_tracked(*argv, allocator="", **env):
        outcome = run(inquest.wrap(*argv, track_allocations="yes"),
                      env={"LD_PRELOAD": str(allocator), **env})
        assert (outcome.status, outcome.stderr) == (0, "")
        return outcome.stdout
    return run_tracked


@pytest.fixture
def hazards(compiler):
    return compiler.build("recorder/hazards.c")


@pytest.fixture
def bump(compiler):
    return compiler.build_library("recorder/bump.c")


@pytest.fixture
def recorder(inquest):
    return inquest.prefix / "lib/libinquest-allocations.so"


@pytest.mark.parametrize("name", LIBRARIES)
def test_each_entry_point_exists_only_with_its_allocator(tracked, compiler, name):
    found = tracked(compiler.build("recorder/entry_points.c"), allocator=LIBRARIES[name])
    assert found.split() == ([name] if LIBRARIES[name] else [])


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_an_allocator_that_is_linked(tracked, compiler, binding):
    program = compiler.build("recorder/entry_points.c", f"-Wl,--no-as-needed,-z,{binding}",
                             "-l:libjemalloc.so.2")
    assert tracked(program) == "jemalloc\n"


def test_musl(tracked, inquest, compiler):
    if not (inquest.prefix / "lib/musl/libinquest-allocations.so").exists():
        pytest.skip("it needs `make musl`")
    assert tracked(compiler.build("recorder/entry_points.c", cc="musl-gcc")) == ""


@pytest.mark.parametrize("name", LIBRARIES)
def test_operators(tracked, compiler, name):
    # mimalloc's operator new aborts where the others throw, if it was built as C.
    tracked(compiler.build("recorder/operators.cc"), *([] if name == "mimalloc" else ["fail"]),
            allocator=LIBRARIES[name], TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD=str(2 ** 63 - 1))


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["no frame pointers", "frame pointers"])
def test_stacks_are_those_of_backtrace(tracked, compiler, flags):
    tracked(compiler.build("recorder/hazards.c", *flags), "stacks")


@pytest.mark.parametrize("name", ["glibc", "jemalloc"])
def test_forks_among_busy_threads(tracked, hazards, name):
    tracked(hazards, "forks", allocator=LIBRARIES[name])


@pytest.mark.parametrize("case", ["signals", "jumps", "no_room", "filtered", "double_free"])
def test_on_an_allocator_that_puts_up_with_anything(tracked, hazards, bump, case):
    tracked(hazards, case, allocator=bump)


def test_coroutines_generated_code_and_false_tables(tracked, hazards):
    tracked(hazards, "odd_stacks")


def test_frames_of_an_unloaded_library_are_marked(tracked, hazards, compiler):
    tracked(hazards, "unloading", compiler.build_library("recorder/plugin.c"))


def test_a_library_that_is_loaded_again_and_again(tracked, hazards, compiler):
    tracked(hazards, "reloading", compiler.build_library("recorder/plugin.c"))


def test_a_live_block_costs_at_most_32_bytes(tracked, hazards):
    tracked(hazards, "footprint")


def test_the_option_in_the_environment(inquest, hazards):
    assert output_of([inquest.command, "run", hazards, "state"],
                     env={"INQUEST": "track-allocations=yes"}) == RECORDING


def test_preloaded_by_hand(inquest, recorder, hazards, bump):
    for libraries, state in (([recorder], RECORDING), ([recorder, inquest.hook], RECORDING),
                             ([bump, recorder], MALLOC_IN_LIBRARY)):
        assert output_of([hazards, "state"],
                         env={"LD_PRELOAD": ":".join(map(str, libraries))}) == state


@pytest.mark.parametrize("flag, state", [("tests/programs/recorder/bump.c", MALLOC_IN_PROGRAM),
                                         ("-fsanitize=address", SANITIZED),
                                         ("-fsanitize=leak", SANITIZED)])
def test_a_malloc_that_it_cannot_stand_in_for(tracked, compiler, flag, state):
    assert tracked(compiler.build("recorder/hazards.c", flag), "state") == state


def test_a_static_program_gets_a_warning(inquest, compiler):
    outcome = run(inquest.wrap(compiler.build("bare_crash.c", "-static"), track_allocations="yes"))
    assert "will not be tracked" in outcome.stderr and "statically linked" in outcome.stderr


def test_doctor_misses_it_only_when_it_is_asked_for(public_inquest):
    (public_inquest.prefix / "lib/libinquest-allocations.so").unlink()
    assert run([public_inquest.command, "doctor"]).status == 0
    outcome = run([public_inquest.command, "doctor", "--track-allocations"])
    assert outcome.status == 1 and "the allocation recorder, " in outcome.stdout


def test_it_needs_libc_alone(recorder):
    dynamic = subprocess.check_output(["readelf", "-d", recorder], text=True)
    needed = [line.split("[")[1] for line in dynamic.splitlines() if "(NEEDED)" in line]
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6]"]
