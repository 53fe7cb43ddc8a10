"""What all script runtimes share: the culprit, the fingerprint, text, `show` and `dump`."""

import json
import re
import shutil

import pytest

from harness import PROGRAMS, Report, output_of, run
from harness.living import hooked_ways

pytestmark = pytest.mark.full

MIXED = PROGRAMS / "scripts/mixed"
PYTHON = "/usr/bin/python3"
LANGUAGES = ["python", "java", "javascript", "ruby", "php"]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    output_of(["javac", "--source=11", "--target=11", "-d", folder, MIXED / "Bugs.java"])
    return folder


@pytest.fixture
def library(compiler):
    return compiler.build_library("scripts/mixed/library.c")


@pytest.fixture
def crash_script(inquest, library, tmp_path, request):
    """Debian's runtimes, since other builds may lack Fiddle or FFI."""
    def start(language, caller, how, library=library, env=None, **options):
        if language == "java":
            argv = ["java", "-cp", request.getfixturevalue("classes"), "Bugs"]
        else:
            argv = {"python": [PYTHON, MIXED / "bugs.py"], "ruby": ["ruby", MIXED / "bugs.rb"],
                    "javascript": ["node", "--max-old-space-size=16", MIXED / "bugs.js"],
                    "php": ["php", MIXED / "bugs.php"]}[language]
        outcome = run(inquest.wrap(*argv, caller, how, library, **{"format": "json", **options}),
                      cwd=tmp_path, env=env)
        assert outcome.status < 0, outcome.stderr
        return outcome
    return start


@pytest.fixture
def show(inquest, tmp_path):
    def render(report, *flags):
        (tmp_path / "report").write_text(json.dumps(report))
        return output_of([inquest.command, "show", *flags, tmp_path / "report"])
    return render


def culprit(text):
    [line] = re.findall(r"^> #\d+ +(.*)", text, re.MULTILINE)
    return line


@pytest.mark.parametrize("language, how", [
    ("python", "pointer"), ("python", "abort"), ("java", "pointer"), ("javascript", "abort"),
    ("javascript", "memory"), ("ruby", "pointer"), ("php", "pointer")])
def test_two_script_bugs_through_one_native_call(crash_script, show, language, how):
    one, again, other = (crash_script(language, caller, how).report
                         for caller in ("checkout", "checkout", "refund"))
    assert one.fingerprint == again.fingerprint != other.fingerprint
    assert one.fingerprint_basis == other.fingerprint_basis == "names-3"
    for report, name in (one, "checkout"), (other, "refund"):
        assert re.match(rf"\S*{name} \[{language}\]", culprit(show(report)))
    stale = {**one, "fingerprint": "0", "fingerprint_basis": "offsets-3"}
    assert json.loads(show(stale, "--format=json"))["fingerprint"] == one.fingerprint


@pytest.mark.parametrize("language", LANGUAGES)
def test_one_native_bug_from_two_scripts(crash_script, show, language):
    one, same = (crash_script(language, caller, "library").report
                 for caller in ("checkout", "refund"))
    other = crash_script(language, "checkout", "library", env={"STOCK": "1"}).report
    assert any(frame.language == language for frame in one.crashed.frames)
    assert one.fingerprint == same.fingerprint != other.fingerprint
    # The innermost frame needs no mark.
    assert re.search(r"^(> #\d+|  #0) +store_price ", show(one), re.MULTILINE)
    assert not re.search(r"^> (?!.*store_price)", show(one), re.MULTILINE)


def test_an_abort_and_a_full_heap_in_one_function(crash_script):
    assert (crash_script("javascript", "checkout", "abort").report.fingerprint
            != crash_script("javascript", "checkout", "memory").report.fingerprint)


def test_a_launcher_is_part_of_its_runtime(crash_script):
    report = crash_script("ruby", "checkout", "pointer").report
    [launcher] = [image for image in report.images if image.path == report.process.executable]
    assert launcher.runtime == "ruby"


def test_one_native_bug_from_two_languages(crash_script):
    assert (crash_script("python", "checkout", "library").report.fingerprint
            == crash_script("php", "refund", "library").report.fingerprint)


def test_without_scripts_the_older_rules_hold(crash_script):
    one, other = (crash_script("python", caller, "pointer", scripts="no").report
                  for caller in ("checkout", "refund"))
    assert not any(frame.language for frame in one.crashed.frames)
    assert one.fingerprint == other.fingerprint and one.fingerprint_basis.endswith("-2")


def test_show_adds_symbols_around_script_frames(crash_script, show, library, tmp_path):
    stripped = shutil.copy(library, tmp_path / "stripped.so")
    output_of(["strip", stripped])
    whole = crash_script("python", "checkout", "library").report
    bare = crash_script("python", "checkout", "library", library=stripped, cache="no").report
    assert bare.fingerprint_basis == "offsets-3"
    shown = Report.only_one_in(show(bare, "--format=json", f"--debug-dir={library.parent}"))
    assert (shown.fingerprint, shown.fingerprint_basis) == (whole.fingerprint, "names-3")
    assert shown.crashed.functions == whole.crashed.functions
    assert shown.crashed.passes_through("store_price", "store", "checkout", "<module>")


def test_show_rebuilds_the_same_stack(crash_script, show):
    whole = crash_script("python", "checkout", "abort").report
    bare = crash_script("python", "checkout", "abort", symbolicate="off").report
    shown = Report.only_one_in(show(bare, "--format=json"))
    assert shown.crashed.functions == whole.crashed.functions
    assert shown.fingerprint == bare.fingerprint == whole.fingerprint


def test_text_and_summary(crash_script, tmp_path):
    text = crash_script("python", "refund", "pointer", format="text", preset="friendly",
                        summary_to=tmp_path / "summary").stderr
    assert re.search(r"^ +\d+ \|     call\(\*arguments\)$", text, re.MULTILINE)
    assert "holds the interpreter's lock" in text
    for shown in text, (tmp_path / "summary").read_text():
        assert culprit(shown).startswith("refund [python]")
        assert "interpreter frames" in shown and "ffi_call" not in shown
    assert "ffi_call" in crash_script("python", "refund", "pointer", format="text").stderr


@hooked_ways
def test_dump(living, way):
    process = living(MIXED / "waiters.py", program=PYTHON, **way)
    text = output_of(process.dump_command("--limit=none"))
    assert re.findall(r"^(\d+) threads with the same stack:.*\"(.*)\"", text,
                      re.MULTILINE) == [("2", "packer-*")]
    assert 'named "shipper"' in text
    assert re.search(r"descend \[python\].*\n  \.\.\. #\d+ repeats (2999|3000) more", text)
    assert not any(frame.language for thread in process.dump("--scripts=no").threads
                   for frame in thread.frames)


def test_two_script_bugs_through_a_native_module_of_the_library(inquest, tmp_path):
    def crash(caller):
        script = (f"import mmap\ndef {caller}(view): return view[5000]\n"
                  "file = open('data', 'w+b'); file.truncate(8192)\n"
                  f"view = mmap.mmap(file.fileno(), 0); file.truncate(0); {caller}(view)")
        return run(inquest.wrap(PYTHON, "-c", script, format="json"), cwd=tmp_path).report
    one, other = crash("checkout"), crash("refund")
    assert one.cause.kind == "truncated-file" and one.fingerprint != other.fingerprint


def test_the_interpreter_does_not_use_up_the_limit(inquest):
    script = ("import ctypes\n"
              "def nest(depth): list(map(nest, [depth - 1])) if depth else ctypes.string_at(0)\n"
              "nest(25)")
    frames = run(inquest.wrap(PYTHON, "-c", script, format="json")).report.crashed.frames
    assert len(frames) > 64
    assert sum(frame.function == "nest" for frame in frames) == 26
