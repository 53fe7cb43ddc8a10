"""What says whose a report is: its id, labels, culprit, and each image's size and package."""

import errno
import json
import re
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest
import seccomp

from harness import Report, output_of, run
from harness.living import hooked_ways
from harness.sandbox import filter_step

LABELS = {"service": "check out, EU", "release": "2.4.1", "environment": "production"}


def labels_of(report):
    return {key: report.get(key) for key in LABELS}


def show(inquest, tmp_path, text, *flags):
    (tmp_path / "log").write_text(text)
    return output_of([inquest.command, "show", *flags, tmp_path / "log"])


@pytest.fixture
def packaged(compiler):
    def build(note, *flags):
        return compiler.build("packaged.c", f"-DNOTE={json.dumps(note)}", *flags)
    return build


def test_every_output_has_the_labels_and_one_id(inquest, crash, tmp_path):
    outcome = crash("null_write", format="text", json_to=tmp_path / "json",
                    summary_to=tmp_path / "summary", **LABELS)
    assert outcome.status == -SIGSEGV
    line = (tmp_path / "json").read_text()
    report = Report.only_one_in(line)
    assert labels_of(report) == LABELS and not report.notes_with("bad-option")
    assert line.index('"environment"') < line.index('"threads"')
    lines = ("\nService: check out, EU\nRelease: 2.4.1\nEnvironment: production\n"
             f"Report: {report.id}\n")
    for text in outcome.stderr, (tmp_path / "summary").read_text(), show(inquest, tmp_path, line):
        assert lines in text


def test_a_label_stays_text(crash):
    assert "Service: a\\x1b[2J\\x0ab\n" in crash("null_write", format="text",
                                                 service="a\033[2J\nb").stderr


@hooked_ways
def test_a_dump_has_the_labels_of_its_process(living, way):
    process = living(**way, **LABELS)
    first, second = process.dump(env={"INQUEST": "service=asker"}), process.dump()
    assert labels_of(first) == LABELS and first.id != second.id
    process.end_unharmed()


def test_stalls_have_them(inquest, compiler):
    recorder = compiler.build("api/recorder.c", f"-L{inquest.hook.parent}", "-linquest",
                              f"-Wl,-rpath,{inquest.hook.parent}")
    outcome = run([recorder, "stalls"], env={"INQUEST": "format=json,release=7"})
    first, second = Report.all_in(outcome.stderr)
    assert (first.kind, first.release, first.service) == ("stall", "7", None)
    assert first.id != second.id


def test_the_hook_alone_passes_over_them(crash):
    outcome = crash("null_write", backtracer="/bin/false", **LABELS)
    report = outcome.died_of(SIGSEGV, incomplete=True)
    assert [note.code for note in report.notes] == ["no-backtracer"]


def test_ids_differ_without_getrandom(crash, tmp_path):
    step = filter_step(tmp_path, seccomp.ERRNO(errno.ENOSYS), "getrandom")
    assert len({crash(step, "null_write").died_of(SIGSEGV).id for _ in range(3)} - {None}) == 3


@pytest.mark.parametrize("step, death", [("call_abort", SIGABRT), ("double_free", SIGABRT),
                                         ("call_null", SIGSEGV)])
def test_the_culprit_is_the_frame_that_text_marks(crash, tmp_path, step, death):
    outcome = crash("with_workers=1", step, format="text", json_to=tmp_path / "json")
    assert outcome.status == -death
    report = Report.only_one_in((tmp_path / "json").read_text())
    [culprit] = [frame for thread in report.threads for frame in thread.frames if frame.culprit]
    [marked] = re.findall(r"^> .*", outcome.stderr, re.MULTILINE)
    assert f" {culprit.function} " in marked and f":{culprit.line}" in marked


def test_the_first_frame_can_be_the_culprit(crash):
    frames = crash("null_write").died_of(SIGSEGV).crashed.frames
    assert [frame for frame in frames if frame.culprit] == frames[:1]


def test_size_is_the_extent_of_the_segments(crash, crasher):
    report = crash("null_write").died_of(SIGSEGV)
    loads = re.findall(r"LOAD +\S+ (\S+) \S+ \S+ (\S+)", output_of(["readelf", "-lW", crasher]))
    extent = int(loads[-1][0], 16) + int(loads[-1][1], 16) - int(loads[0][0], 16)
    assert report.image_of(report.crashed.frames[0]).size == extent


@pytest.mark.sanitized
@pytest.mark.parametrize("note, package", [
    ('{"type":"deb","name":"sh\\u00f6p","version":"1.2-3"}', {"name": "shöp", "version": "1.2-3"}),
    ('{"name":"shop","version":5}', {"name": "shop"}),
    ('{"name":"shop', None),
    ('{"name":"%s"}' % ("x" * 5000), None),
], ids=["whole", "odd", "cut", "long"])
def test_the_package_comes_from_memory(inquest, packaged, tmp_path, note, package):
    copy = tmp_path / "shop"
    output_of(["cp", packaged(note), copy])
    outcome = run(inquest.wrap(copy, format="json"))
    report = outcome.died_of(SIGSEGV)
    image = report.image_of(report.crashed.frames[0])
    assert not Path(copy).exists() and image.package == package and image.build_id
    assert bool(report.notes_with("limit")) == (len(note) > 4096)
    if package:
        assert f"  ({' '.join(package.values())})\n" in show(inquest, tmp_path, outcome.stderr)


def test_a_package_note_among_notes_of_another_alignment(inquest, packaged, tmp_path):
    """mold has one segment for them all."""
    program = packaged('{"name":"shop"}', "-fuse-ld=mold")
    output_of(["cp", program, tmp_path / "shop"])
    report = run(inquest.wrap(tmp_path / "shop", format="json")).died_of(SIGSEGV)
    assert report.image_of(report.crashed.frames[0]).package == {"name": "shop"}
