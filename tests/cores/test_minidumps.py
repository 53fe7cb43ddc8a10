"""`minidump-to`: lldb finds in a minidump what the report and the core have."""

import struct

import pytest
from debuggers import crash_into, lldb, lldb_stacks, only

from harness.machine import CPU

THREADS, MODULES, THREAD_NAMES = 3, 4, 24
SP_AT, FIRST_VECTOR_AT = {"x86_64": (152, 416), "aarch64": (256, 284)}[CPU]


@pytest.fixture
def program(compiler):
    return compiler.build("cores/keepsakes.c", "-O2")


@pytest.mark.sanitized
def test_lldb_finds_the_same_frames(inquest, program, tmp_path):
    report = crash_into(tmp_path, inquest, program).report
    minidump = only(tmp_path, "dmp")
    assert minidump.stat().st_mode & 0o777 == 0o600
    stacks = lldb_stacks(program, minidump)
    assert stacks == lldb_stacks(program, only(tmp_path, "core")) and len(stacks) == 2
    for stack, thread in zip(stacks, report.threads):
        reported = {int(frame.address, 16) for frame in thread.frames if not frame.tail_call}
        assert reported <= set(stack)
    shown = lldb(program, minidump, "bt", "target variable counter", "frame variable *order")
    assert "stop reason = signal SIGSEGV" in shown
    assert "counter = 42" in shown and '"Ada"' in shown


def test_what_a_crash_server_needs(inquest, program, tmp_path):
    renamed = tmp_path / "caf\u00e9 \U0001f980"
    renamed.write_bytes(program.read_bytes())
    renamed.chmod(0o755)
    report = crash_into(tmp_path, inquest, renamed, core_to="none").report
    content = only(tmp_path, "dmp").read_bytes()
    count, directory = struct.unpack_from("<II", content, 8)
    streams = {kind: offset for kind, _, offset in
               struct.iter_unpack("<III", content[directory:directory + 12 * count])}

    def entries(kind, shape):
        start = streams[kind] + 4
        size = struct.unpack_from("<I", content, start - 4)[0] * struct.calcsize(shape)
        return list(struct.iter_unpack(shape, content[start:start + size]))

    def string(at):
        return content[at + 4:][:struct.unpack_from("<I", content, at)[0]].decode("utf-16-le")

    name, size, at = entries(MODULES, "<20xI52xII24x")[0]
    assert string(name) == str(renamed)
    build_id = report.image_of(report.crashed.frames[0]).build_id
    assert content[at:at + size] == b"LEpB" + bytes.fromhex(build_id)
    assert string(entries(THREAD_NAMES, "<IQ")[1][1]) == "idler"
    start, size, context = entries(THREADS, "<24xQI8xI")[0]
    assert struct.unpack_from("<Q", content, context + SP_AT)[0] in range(start, start + size)
    assert 2.5 in struct.unpack_from("<16d", content, context + FIRST_VECTOR_AT)
    assert not list(tmp_path.glob("*.core"))
