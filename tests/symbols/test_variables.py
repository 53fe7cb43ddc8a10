"""`variables`: where the values of arguments and locals are found, and where they may appear."""

import json
import re
from signal import SIGABRT, SIGSEGV

import pytest

from harness import Report, output_of, run
from harness.workshop import FILE_BY_ID, SPLIT_OFF

JUMPS = "-foptimize-sibling-calls"
BUILDS = {
    "gcc -O0": ("gcc", "-O0"),
    "gcc -O2": ("gcc", JUMPS),
    "gcc dwarf4 zlib": ("gcc", JUMPS, "-gdwarf-4", "-gz", "-no-pie"),
    "gcc lto": ("gcc", JUMPS, "-flto", "-gz"),
    "clang -O0": ("clang", "-O0"),
    "clang -O2": ("clang", JUMPS),
}
OPTIMISED = [name for name in BUILDS if "-O0" not in name]
HERE = '-I"$ROOT" "$SOURCES"/../variables'


@pytest.fixture
def program(compiler):
    def build(name="gcc -O2"):
        cc, *flags = BUILDS[name]
        return compiler.build("variables/*.c", *flags, cc=cc)
    return build


@pytest.fixture
def crash(inquest, program):
    def run_way(way, build="gcc -O2", number=SIGSEGV, **options):
        options = {"format": "json", "variables": "all", **options}
        return run(inquest.wrap(program(build), way, **options)).died_of(number)
    return run_way


@pytest.fixture
def text(inquest, program):
    def run_way(way, build="gcc -O0", **options):
        outcome = run(inquest.wrap(program(build), way, **{"variables": "all", **options}))
        assert outcome.status == -SIGSEGV
        return outcome.stderr
    return run_way


def values_in(report, function):
    return report.crashed.frame(function).value_of


def has_variables(report):
    return any("variables" in frame for thread in report.threads for frame in thread.frames)


def assert_plain(report):
    assert values_in(report, "store")["doubled"] == "6"
    assert values_in(report, "settle").items() >= {
        "count": "2", "total": "42000", "rate": "2.5", "fee": "-3"}.items()
    assert values_in(report, "pay") == {
        "customer": "42", "balance": "42000", "share": "0.25", "attempt": "2", "spilled": "-2"}


@pytest.mark.sanitized
@pytest.mark.parametrize("build", BUILDS)
def test_registers_stack_constants_and_inlined_calls(crash, build):
    report = crash("plain", build)
    assert_plain(report)
    assert [(each.name, each.argument) for each in report.crashed.frame("store").variables] == [
        ("at", True), ("amount", True), ("doubled", False)]
    assert report.crashed.frame("settle").variables[0].type == "int"


@pytest.mark.parametrize("commands", [
    [f"gcc -g -O2 -gsplit-dwarf {HERE}/*.c -o app"],
    [f"gcc -g -O2 -gsplit-dwarf -gdwarf-4 {HERE}/*.c -o app", "dwp -e app", "rm *.dwo"],
    [f"clang -g -O2 -gsplit-dwarf -c {HERE}/*.c && gcc *.o -o app"],
    [f"gcc -g -O2 -Wl,--build-id {HERE}/*.c -o app", "cp app twin && dwz -m $PWD/shared app twin",
     SPLIT_OFF, FILE_BY_ID],
], ids=["dwo", "dwp", "clang dwo", "dwz"])
def test_debug_information_in_other_files(workshop, commands):
    workshop.shell(*commands)
    assert_plain(run([*workshop.command(variables="all"), "plain"]).died_of(SIGSEGV))
    report = run([*workshop.command(variables="all"), "entry"]).died_of(SIGSEGV)
    assert values_in(report, "forget") == {"forgotten": "11"}


def test_from_the_cache(inquest, program, tmp_path):
    output_of([inquest.command, "index", f"--cache={tmp_path}", program()])
    output_of(["strip", "-o", tmp_path / "stripped", program()])
    argv = inquest.wrap(tmp_path / "stripped", "plain", format="json", variables="all",
                        cache=tmp_path)
    assert_plain(run(argv).died_of(SIGSEGV))


def test_a_missing_location_list_is_not_blamed_on_the_optimiser(inquest, program, tmp_path):
    output_of(["objcopy", "--remove-section=.debug_loclists", program(), tmp_path / "damaged"])
    argv = inquest.wrap(tmp_path / "damaged", "entry", format="json", variables="all")
    assert run(argv).died_of(SIGSEGV).crashed.frame("forget").variables[0].unreadable


@pytest.mark.sanitized
@pytest.mark.parametrize("build", OPTIMISED)
def test_an_entry_value_is_taken_from_the_caller_unless_a_tail_call_lies_between(crash, build):
    assert values_in(crash("entry", build), "forget") == {"forgotten": "11"}
    # The call sites say 11 here too, but the functions were entered with 12, 13 and 5.
    wrapped = values_in(crash("tail", build), "forget")["forgotten"]
    assert wrapped == "12" or ("clang" in build and wrapped is None)  # it may not describe the jump
    for way, function in (("fork", "forget"), ("cycle", "ping")):
        [variable] = crash(way, build).crashed.frame(function).variables
        assert "value" not in variable and "unreadable" not in variable


@pytest.mark.parametrize("flags", ["", "-fno-plt"])
def test_entry_values_across_images(workshop, flags):
    workshop.shell(f"gcc -g -O2 {flags} -shared -fPIC {HERE}/callees.c -o libcallees.so",
                   f"gcc -g -O2 {flags} {HERE}/frames.c -o app $PWD/libcallees.so")
    for way, function, expected in (("entry", "forget", {"forgotten": "11"}),
                                    ("tail", "forget", {"forgotten": "12"}),
                                    ("fork", "forget", {"forgotten": None}),
                                    ("cycle", "ping", {"pinged": None})):
        report = run([*workshop.command(variables="all"), way]).died_of(SIGSEGV)
        assert values_in(report, function) == expected


@pytest.mark.sanitized
def test_pieces_and_implicit_pointers(crash):
    assert re.findall(r"-?\d+", values_in(crash("pieces"), "split")["pair"]) == ["7", "-7"]
    assert "777" in values_in(crash("implicit"), "peek")["pointer"]


@pytest.mark.parametrize("build", ["gcc -O0", "clang -O0"])
def test_static_thread_local_and_variable_length(crash, build):
    assert values_in(crash("plain", build), "settle")["calls"] == "42"
    values = values_in(crash("storage", build), "stretch")
    assert values["own"] == "77"
    assert re.findall(r"\d+", values["squares"]) == ["0", "1", "4", "9"]


def test_the_frame_that_the_programs_handler_interrupted_has_its_floats(crash):
    assert_plain(crash("handled", number=SIGABRT))


def test_a_frame_whose_return_address_was_overwritten(crash):
    report = crash("smashed", "gcc -O0")
    assert report.crashed.functions == ["smash"]
    assert values_in(report, "smash") == {"victim": "7", "witness": "8"}


def test_an_argument_that_is_yet_to_be_stored_has_no_value(inquest, program):
    argv = inquest.wrap(program("gcc -O0"), "prologue", format="json", variables="arguments")
    outcome = run(["prlimit", f"--stack={8 << 20}", *argv])
    [variable] = outcome.died_of(SIGSEGV).crashed.frame("enormous").variables
    assert variable.unreadable and "value" not in variable


def test_a_guessed_frame_has_none(crash):
    frames = crash("plain", "gcc -O0", unwind="fast").crashed.frames
    assert frames[1].value_of["count"] == "2"
    assert frames[2].function == "pay" and not any(frame.variables for frame in frames[2:])


@pytest.mark.sanitized
@pytest.mark.parametrize("expression", [b"\x2f\xfd\xff", b"\x30\x06\x06", b"\xff\xff\xff"],
                         ids=["endless", "null", "unknown"])
def test_a_bad_location_costs_its_variable(inquest, program, tmp_path, expression):
    original = program("gcc -O0")
    entries = output_of(["readelf", "--debug-dump=info", original])
    at = re.search(r"\bcalls\n(?:.*\n)+?\s*<(\w+)>\s+DW_AT_location\s*: 9 byte", entries)[1]
    sections = output_of(["readelf", "-SW", original])
    start = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", sections)[1], 16) + int(at, 16) + 1
    content = bytearray(original.read_bytes())
    content[start:start + 9] = expression.ljust(9, b"\x96")
    damaged = tmp_path / "damaged"
    damaged.write_bytes(content)
    damaged.chmod(0o755)

    report = run(inquest.wrap(damaged, "plain", format="json", variables="all")).died_of(SIGSEGV)
    assert_plain(report)
    assert [each.name for each in report.crashed.frame("settle").variables
            if each.unreadable] == ["calls"]


def test_only_what_is_asked_for(crash):
    assert not has_variables(crash("plain", variables="no"))
    assert values_in(crash("plain", variables="arguments"), "pay") == {"customer": "42"}
    report = crash("plain", symbolicate="fast")
    assert not has_variables(report) and "symbolicate=full" in report.notes_with("bad-option")[0]


def test_text(text):
    assert re.search(r"#2 +pay .*\n +customer = 42\n +balance = 42000\n", text("plain"))
    assert re.search(r" forget .*\n +forgotten: optimised out\n", text("fork", "gcc -O2"))


def test_a_recursion_with_different_values_is_not_folded(text):
    assert re.findall(r"level = (\d)", text("recursion")) == list("0123456789")
    assert "repeats 8 more times" in text("recursion", variables="no")


def test_both_ends_of_a_deep_stack(crash):
    frames = crash("deep", "gcc -O0").crashed.frames
    levels = [frame.value_of["level"] for frame in frames if frame.function == "descend"]
    assert levels[:2] + levels[-2:] == ["0", "1", "2999", "3000"]


def test_other_outputs(text, tmp_path):
    shown = text("path", json_to=tmp_path / "json", summary_to=tmp_path / "summary", sanitize="yes")
    copy, summary = ((tmp_path / name).read_text() for name in ("json", "summary"))
    assert "/home/<user>/notes" in shown and "alice" not in shown + copy
    assert "/home/<user>/notes" in values_in(Report.only_one_in(copy), "open_file")["path"]
    assert "open_file" in summary and "notes" not in summary and " = " not in summary


@pytest.mark.sanitized
def test_show_renders_keeps_and_removes_them(inquest, crash, tmp_path):
    def show(report, *flags):
        (tmp_path / "report").write_text(json.dumps(report, separators=(",", ":")))
        return output_of([inquest.command, "show", *flags, tmp_path / "report"])

    def as_json(report, *flags):
        return Report.only_one_in(show(report, "--format=json", *flags))

    report = crash("plain")
    assert as_json(report).threads == report.threads
    assert re.search(r" pay .*\n +customer = 42\n", show(report))
    assert values_in(as_json(report, "--variables=arguments"), "pay") == {"customer": "42"}
    assert not has_variables(as_json(report, "--variables=no"))
    assert "customer" not in show(report, "--variables=no")

    # A call that is added to a stored frame must not get that frame's variables.
    stored = report["threads"][0]["frames"]
    del stored[0], stored[0]["file"], stored[0]["line"], stored[0]["column"]
    inlined, outer = as_json(report).crashed.frames[:2]
    assert (inlined.function, inlined.variables) == ("store", None)
    assert outer.line and outer.variables == stored[0]["variables"]


def test_a_page_that_a_userfaultfd_owes_is_not_waited_for(inquest, compiler):
    outcome = run(inquest.wrap(compiler.build("owed_page/*.c", "-O0"), format="json",
                               variables="all"))
    if outcome.status == 77:
        pytest.skip("this user may have no userfaultfd that holds up the kernel")
    values = values_in(outcome.died_of(SIGSEGV), "main")
    assert values["page"].endswith("<unreadable>") and values["after"] == "2"
