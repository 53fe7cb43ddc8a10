"""Linking the library, and its captures, symbols and dumps. The programs assert much themselves."""

import re
import shutil
from signal import SIGABRT

import pytest

from harness import marker, output_of, run
from harness.report import Report

FRAME_POINTERS = ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]
JSON = {"INQUEST": "format=json"}


def link(compiler, inquest, source, *flags):
    """A RUNPATH, which LD_LIBRARY_PATH overrides."""
    return compiler.build(source, *flags, f"-I{inquest.prefix}/include", f"-L{inquest.hook.parent}",
                          "-linquest", f"-Wl,--enable-new-dtags,-rpath,{inquest.hook.parent}")


@pytest.fixture
def user(compiler, inquest):
    return link(compiler, inquest, "api/api_user.cc", "-O1")


def assert_shows(line, function, name):
    path, number = marker(name)
    assert re.search(rf"{function}.* at \S*{path.name}:{number}\b", line)


@pytest.mark.parametrize("frame_pointers", [True, False])
@pytest.mark.parametrize("seed, scene", list(enumerate([
    "main", "thread", "signals", "thread signals", "alternate signals", "thread alternate signals",
    "coroutine", "thread coroutine signals",
])))
def test_every_capture_is_a_slice_of_glibcs(compiler, inquest, seed, scene, frame_pointers):
    flags = FRAME_POINTERS if frame_pointers else ["-fomit-frame-pointer"]
    program = link(compiler, inquest, "api/captures.c", *flags)
    output = output_of([program, scene + " frame-pointers" * frame_pointers, seed])
    slices, own_frames_that_glibc_saw = map(int, output.split())
    assert slices > 9000
    assert own_frames_that_glibc_saw or "signals" not in scene


@pytest.mark.parametrize("place", ["main", "thread", "coroutine", "thread coroutine"])
def test_garbage_frame_pointers_do_not_fault(compiler, inquest, place):
    program = link(compiler, inquest, "api/captures.c", *FRAME_POINTERS)
    assert int(output_of([program, f"garbage {place}", 1]).split()[0]) >= 3000


@pytest.mark.parametrize("is_preloaded", [True, False], ids=["preloaded", "opened late"])
def test_captures_forget_a_closed_library(compiler, inquest, is_preloaded):
    plugins = [compiler.build("api/reloaded_plugin.c", "-shared", "-fPIC", "-O1",
                              "-fomit-frame-pointer", f"-DFRAME_SIZE={size}")
               for size in (256, 512)]
    command = [compiler.build("api/reloading.c", f"-I{inquest.prefix}/include"), inquest.hook,
               *plugins]
    assert output_of(inquest.preload(*command) if is_preloaded else command) == "105 0\n"


def test_malloc_may_capture(compiler, inquest):
    output = output_of([link(compiler, inquest, "api/capturing_malloc.c")])
    with_frames, while_loading = map(int, output.split())
    assert with_frames >= 10 and while_loading


@pytest.mark.parametrize("step", [
    "with_cancellation_pending", "after_closing_everything", "after_a_lack_of_descriptors"])
def test_a_capture_works_and_does_no_harm(user, step):
    outcome = run([user, f"capture_{step}"])
    assert (outcome.status, outcome.stderr) == (0, "")


def test_without_libunwind_only_the_precise_capture_fails(user, tmp_path):
    (tmp_path / "libunwind.so.8").touch()
    assert run([user, "without_libunwind"], env={"LD_LIBRARY_PATH": str(tmp_path)}).status == 0


@pytest.mark.sanitized
@pytest.mark.parametrize("step, options", [
    ("symbolize", ""),
    ("symbolize", "format=json,color=yes,prefix=x,limit=2,top=0,preset=friendly"),
    ("symbolize", "enable=no"),
    ("in_forked_child", ""),
])
def test_symbolize_gives_just_the_frames(user, step, options):
    outcome = run([user, step], env={"INQUEST": options})
    assert (outcome.status, outcome.stderr) == (0, "")
    lines = outcome.stdout.splitlines()
    assert [line.split()[0] for line in lines] == [f"#{i}" for i in range(len(lines))]
    assert_shows(lines[0], r"capture_inlined.*\[inlined\]", "api_capture")
    assert "describe_stack" in lines[1] and "_start" in lines[-1]


def test_symbolize_knows_the_instruction_that_a_signal_interrupted(user):
    assert_shows(output_of([user, "symbolize_in_handler"]), "fault", "api_fault")


@pytest.mark.sanitized
def test_symbolize_takes_any_addresses_up_to_its_limit(user):
    lines = output_of([user, "symbolize_odd_input"]).splitlines()
    assert len(lines) == 65536
    assert re.search(r"#65535 .*0x0*ffff\b", lines[-1])


def test_a_missing_backtracer_is_an_errno(user):
    outcome = run([user, "without_backtracer"], env={"INQUEST": "backtracer=/nonexistent"})
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "", "")


@pytest.mark.parametrize("options", ["", "enable=no", "dump=no"])
def test_dump_of_all_threads_and_of_one(user, options):
    outcome = run([user, "dump_all_then_each"], env={"INQUEST": f"format=json,{options}"})
    assert (outcome.status, outcome.stderr) == (0, "")
    both, other, own = Report.all_in(outcome.stdout)
    assert both.kind == "dump" and len(both.threads) == 2
    assert [thread.tid for thread in own.threads + other.threads] == [
        thread.tid for thread in both.threads]
    assert own.threads[0].frames[0].place == marker("api_dump")
    assert any("sleep_for_ever" in (name or "") for name in other.threads[0].functions)


def test_a_refused_dump_stops_no_thread(user):
    outcome = run([user, "dump_refusals"])
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "", "")


def test_many_threads_at_once(user):
    reports = Report.all_in(output_of([user, "many_at_once"], env=JSON))
    assert len(reports) == 16 and len({report.threads[0].tid for report in reports}) == 8
    assert {report.threads[0].frames[0].place for report in reports} == {marker("api_dump")}


def test_an_exec_during_a_dump_leaves_the_new_program_no_child(user):
    outcome = run([user, "exec_during_dump"])
    assert (outcome.status, outcome.stderr) == (0, "")


def test_exceptions_still_unwind_with_libgcc(user):
    assert output_of([user, "exceptions"]).split() == ["libgcc_s.so.1"] * 2 + ["libc.so.6"]


def test_linking_and_preloading_another_tree_gives_one_copy(inquest, user, tmp_path):
    copy = inquest.copy_to(tmp_path / "copy")
    outcome = run(copy.preload(user, "print_maps_and_crash"))
    outcome.died_of(SIGABRT)
    assert set(re.findall(r"\S*libinquest\S*", outcome.stdout)) == {str(copy.hook)}
    assert "libunwind" not in outcome.stdout


def test_linking_alone_reports_crashes(user):
    run([user, "print_maps_and_crash"], env=JSON).died_of(SIGABRT)


@pytest.mark.parametrize("language, standard", [("c", "c89"), ("c++", "c++98")])
def test_pkg_config_in_a_moved_tree(inquest, tmp_path, language, standard):
    copy = inquest.copy_to(tmp_path / "copy")
    shutil.copytree(inquest.prefix / "include", copy.prefix / "include")
    flags = output_of(["pkg-config", "--cflags", "--libs", "inquest"],
                      env={"PKG_CONFIG_PATH": f"{copy.prefix}/lib/pkgconfig"}).split()
    assert str(inquest.prefix) not in " ".join(flags)
    (tmp_path / "source").write_text(
        "#include <inquest.h>\n"
        "int main(void) { void *frame; return (int)inquest_capture_fast(&frame, 0, 1); }\n")
    output_of(["gcc", f"-std={standard}", "-Wall", "-pedantic", "-Werror", "-x", language,
               "source", *flags], cwd=tmp_path)
    assert "[libinquest.so.1]" in output_of(["readelf", "--dynamic", tmp_path / "a.out"])
    assert run([tmp_path / "a.out"], env={"LD_LIBRARY_PATH": str(copy.hook.parent)}).status == 1


def test_pkg_config_links_it_into_a_program_that_calls_none_of_it(inquest, tmp_path):
    flags = output_of(["pkg-config", "--libs", "inquest"],
                      env={"PKG_CONFIG_PATH": f"{inquest.prefix}/lib/pkgconfig"}).split()
    (tmp_path / "plain.c").write_text("#include <stdlib.h>\nint main(void) { abort(); }\n")
    output_of(["gcc", "-Wl,--as-needed", "plain.c", *flags], cwd=tmp_path)
    run([tmp_path / "a.out"],
        env={**JSON, "LD_LIBRARY_PATH": str(inquest.hook.parent)}).died_of(SIGABRT)
