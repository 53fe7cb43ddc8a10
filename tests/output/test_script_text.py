"""Stored reports with script frames, through `inquest show`."""

import json
import os
import re

import pytest

from harness import output_of

IMAGES = [{"path": "/nowhere/python3", "base": "0x1000", "runtime": "python"},
          {"path": "/nowhere/libshop.so", "base": "0x2000"},
          {"path": "/nowhere/libffi.so.8", "base": "0x3000"}]
RUNTIME, SHOP, BRIDGE = range(3)


def native(function, image=RUNTIME, address=0x10, **fields):
    return {"address": hex(address), "kind": "return", "trust": "cfi", "image": image,
            "offset": hex(address), "function": function, **fields}


def script(function, line=1, file="/app/shop.py", **fields):
    return native(function, language="python", file=file, line=line, **fields)


CALL = [native("ffi_call", BRIDGE, 1), native("call", address=2), native("vectorcall", address=3)]
EVALUATE = native("evaluate")


@pytest.fixture
def show(inquest, tmp_path):
    def render(*threads, flags=("--preset=friendly", "--threads=all"), **fields):
        threads = [each if isinstance(each, dict) else {"frames": each} for each in threads]
        (tmp_path / "report").write_text(json.dumps({
            "inquest": "1", "schema": 1, "kind": "crash", "timestamp": "2020-01-01T00:00:00Z",
            "signal": {"number": 11, "name": "SIGSEGV"}, "cause": {"kind": "null-pointer"},
            "fingerprint": "0", "fingerprint_basis": "offsets-2", "images": IMAGES,
            "threads": [{"tid": tid, **each} for tid, each in enumerate(threads, 1)], **fields}))
        return output_of([inquest.command, "show", *flags, tmp_path / "report"])
    return render


@pytest.fixture
def fingerprint(show):
    def compute(*frames, **fields):
        report = json.loads(show(list(frames), flags=["--format=json"], **fields))
        return report["fingerprint"], report["fingerprint_basis"]
    return compute


def rows(text):
    return [" ".join(re.sub(r" (at|in) .*", "", line).split())
            for line in text.splitlines() if re.match(r"[> ] (#|\.\.\.|Script)", line)]


def test_the_evaluator_folds_unless_the_preset_is_full(show):
    frames = [*CALL, script("string_at", file="/usr/lib/python3.11/ctypes/__init__.py"),
              script("pay"), EVALUATE, script("main"), EVALUATE, native("run", address=4)]
    assert rows(show(frames)) == [
        "#0 ffi_call", "... 2 interpreter frames", "#3 string_at [python]", "> #4 pay [python]",
        "#6 main [python]", "... 2 interpreter frames"]
    full = rows(show(frames, flags=["--preset=full"]))
    assert len(full) == len(frames) and "> #4 pay [python]" in full


def test_tail_calls_lost_in_the_evaluator_fold_with_it(show):
    frames = [*CALL, script("pay", follows_gap=True), EVALUATE]
    assert "missing" not in show(frames) and "missing" in show(frames, flags=["--preset=full"])
    assert "missing" in show([*CALL, native("drop", SHOP, 7), *frames[-2:]])


def test_a_stack_without_scripts_does_not_fold(show):
    assert rows(show(CALL)) == ["#0 ffi_call", "#1 call", "#2 vectorcall"]


def test_the_function_that_an_extension_called_stays(show):
    frames = [native("free", address=5), *CALL[1:], native("decref", address=6),
              native("drop", SHOP, 7), script("pay"), EVALUATE]
    assert rows(show(frames)) == ["#0 free", "... 2 interpreter frames", "#3 decref", "> #4 drop",
                                  "#5 pay [python]"]


def test_recursion_in_one_machine_frame(show):
    frames = [*[script("even"), script("odd")] * 20, *(script("main", n) for n in range(1, 6))]
    assert rows(show([*frames, EVALUATE])) == [
        "#0 even [python]", "#1 odd [python]", "... #0 to #1 repeat 19 more times",
        *(f"#{number} main [python]" for number in range(40, 45))]


def test_threads_group_only_if_their_scripts_match(show):
    def thread(name, frame=script("pack"), **fields):
        return {"script_name": name, "frames": [frame, EVALUATE], **fields}

    text = show(thread("main"), thread("packer-1"), thread("packer-2"),
                thread("a", script("ship")), thread("b", script("pack", 2)),
                thread("c", script("pack", file="/app/other.py")), thread("d", task="fetch"),
                thread("e", holds_interpreter_lock=True))
    assert re.findall(r"^(?:Thread|\d+ threads).*", text, re.MULTILINE)[1:] == [
        '2 threads with the same stack: 2-3 "packer-*"', 'Thread 4, named "a"',
        'Thread 5, named "b"', 'Thread 6, named "c"', 'Thread 7, named "d", in task "fetch"',
        'Thread 8, named "e", holds the interpreter\'s lock']


def test_unpaired_frames_stand_apart(show):
    frames = [EVALUATE, script("pay", unpaired=True), script("main", unpaired=True)]
    assert rows(show(frames)) == [
        "#0 evaluate", "Script frames, whose place among those above is unknown:",
        "> #1 pay [python]", "#2 main [python]"]


def test_source_lines(show, tmp_path):
    path = tmp_path / "shop.py"
    path.write_text("charge(card)\n")
    frames = [script("pay", file=str(path)), EVALUATE]
    assert "(no source: the file is newer than the report)" in show(frames)
    os.utime(path, (0, 0))
    assert "1 | charge(card)" in show(frames)
    assert "charge(card)" not in show([script("pay", file=os.path.relpath(path)), EVALUATE])


def test_json_keeps_them_or_leaves_them_out(show):
    frames = [CALL[0], script("pay", fault=True, inlined=True), script("main"), EVALUATE,
              script("a", unpaired=True), {"omitted": 3}, script("b", unpaired=True)]
    kept = json.loads(show(frames, flags=["--format=json"]))
    assert (kept["threads"][0]["frames"], kept["images"]) == (frames, IMAGES)
    bare = json.loads(show(frames, flags=["--format=json", "--scripts=no"]))
    assert bare["threads"][0]["frames"] == [CALL[0], {**EVALUATE, "fault": True}, {"omitted": 3}]
    assert bare["fingerprint"] == kept["fingerprint"]


def test_a_scripts_bug_goes_by_its_functions_and_files(fingerprint):
    value = fingerprint(*CALL, script("pay"), EVALUATE)
    assert value == ("0f1fc99cab375202", "names-3")  # people store these
    assert value == fingerprint(CALL[1], script("pay", 9, "/srv/v2/shop.py"), EVALUATE)
    assert value == fingerprint(*CALL, script("each", builtin=True), script("pay"), EVALUATE)
    assert value != fingerprint(*CALL, script("refund"), EVALUATE)
    assert value != fingerprint(*CALL, script("pay", file="/app/till.py"), EVALUATE)


def test_a_native_bug_keeps_the_basis_if_it_keeps_the_value(fingerprint):
    own = [native(name, SHOP, address) for address, name in enumerate("abc", 0x20)]
    value = fingerprint(*own, *CALL, EVALUATE)
    assert fingerprint(*own, *CALL, script("pay"), EVALUATE) == value and value[1] == "names-2"


def test_an_overflow_goes_by_the_scripts_cycle(fingerprint):
    def overflow(*names):
        frames = [frame for name in names for frame in (script(name), EVALUATE)]
        return fingerprint(*frames, cause={"kind": "stack-overflow"})

    assert overflow("leaf", *["even", "odd"] * 9) == overflow(*["odd", "even"] * 9, "main")
    assert overflow(*["even", "odd"] * 9) != overflow(*["even"] * 18)
