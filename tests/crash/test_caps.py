"""A cap that costs the report something leaves a note."""

import shutil
import struct
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import run

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("flag, mention", [
    ("-Wl,--build-id=0x" + "ab" * 65, "longer than 64 bytes"),
    ("-Wl,--spare-dynamic-tags=5000", "first 4096 dynamic entries")], ids=["build-id", "dynamic"])
def test_an_image_past_a_cap(crash, compiler, flag, mention):
    library = compiler.build_library("plugin.c", flag)
    report = crash(f"in_library={library}", "null_write").died_of(SIGSEGV)
    assert report.crashed.passes_through("plugin_call", "main")
    assert mention in report.notes_with("limit")[0]


def test_too_many_segments(crash, compiler, tmp_path):
    """Pads the table with empty entries, in the unused space after the first segment."""
    library = Path(shutil.copy(compiler.build_library("plugin.c", "-Wl,-z,max-page-size=16384",
                                                      "-Wl,-z,separate-code"), tmp_path))
    image = bytearray(library.read_bytes())
    start, size, count = struct.unpack_from("=Q14xHH", image, 32)
    moved, wanted = 4096, 65
    image[moved:moved + size * count] = image[start:start + size * count]
    struct.pack_into("QQ", image, moved + 32, *[moved + size * wanted] * 2)  # the first one's sizes
    struct.pack_into("Q", image, 32, moved)
    struct.pack_into("H", image, 56, wanted)
    library.write_bytes(image)
    report = crash(f"in_library={library}", "null_write").died_of(SIGSEGV)
    assert "more than 64 segments" in report.notes_with("limit")[0]


@pytest.mark.parametrize("depth, is_cut", [(30, False), (40, True)])
def test_too_many_qualifiers(inquest, compiler, depth, is_cut):
    program = compiler.build("nested.cc", "-DSCOPES=" + "::".join(f"n{i}" for i in range(depth)))
    report = run(inquest.preload(program)).died_of(SIGSEGV)
    name = report.crashed.functions[0]
    assert name.endswith(f"n{depth - 1}::store") and name.startswith("n0::") != is_cut
    assert bool(report.notes_with("debug-info-limit")) == is_cut
