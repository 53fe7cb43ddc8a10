"""`inquest run` warns of a program that cannot be hooked, and runs it all the same."""

import os
import re
import shutil
import struct

import pytest

from harness import output_of, run
from harness.sandbox import NOBODY, UNPRIVILEGED

CAP_NET_BIND_SERVICE = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)


def script(path, line):
    path.write_text(f"#!{line}\n")
    path.chmod(0o755)
    return path


@pytest.mark.sanitized
@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_static(inquest, compiler, flag):
    program = compiler.build("secure_exec.c", flag)
    outcome = run(inquest.wrap(program.name), env={"PATH": f"/absent:/usr/bin:{program.parent}"})
    assert (outcome.status, outcome.stdout) == (0, "plain\n")
    assert f"{program} is statically linked" in outcome.stderr


@pytest.mark.sanitized
@pytest.mark.parametrize("line", [" {program} -x", "/usr/bin/env {program.name}"])
def test_static_interpreter(inquest, compiler, tmp_path, line):
    program = compiler.build("secure_exec.c", "-static")
    outer = script(tmp_path / "outer", script(tmp_path / "inner", line.format(program=program)))
    outcome = run(inquest.wrap(outer), env={"PATH": str(program.parent)})
    assert (outcome.status, outcome.stdout) == (0, "plain\n")
    assert f"its interpreter {program} is statically linked" in outcome.stderr


def test_script_that_is_its_own_interpreter(inquest, tmp_path):
    outcome = run(inquest.wrap(script(tmp_path / "loop", tmp_path / "loop")))
    assert outcome.status == 126 and "warning" not in outcome.stderr


def test_another_elf_class(inquest, tmp_path):
    program = tmp_path / "program"
    program.write_bytes(b"\x7fELF\x01\x01\x01".ljust(64, b"\0"))
    program.chmod(0o755)
    assert "is not a 64-bit program" in run(inquest.wrap(program)).stderr


def test_no_warning_where_the_hook_loads(inquest, compiler, tmp_path):
    program = compiler.build("secure_exec.c", "-no-pie")
    linker = re.search(r"interpreter: (.*)\]", output_of(["readelf", "-l", program]))[1]
    for argv in [program], [linker, program], [script(tmp_path / "script", program)]:
        outcome = run(inquest.wrap(*argv))
        assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "plain\n", "")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can grant a file privileges")
@pytest.mark.parametrize("caller", ["root", "nobody", "no-new-privs"])
@pytest.mark.parametrize("privilege", ["set-uid", "set-gid", "file capabilities"])
def test_warns_just_when_privileges_take_effect(public_inquest, compiler, privilege, caller):
    program = public_inquest.prefix / "program"
    shutil.copy(compiler.build("secure_exec.c"), program)
    os.chown(program, 0, NOBODY if privilege == "set-uid" else 0)
    program.chmod({"set-uid": 0o4755, "set-gid": 0o2755}.get(privilege, 0o755))
    if privilege == "file capabilities":
        try:
            os.setxattr(program, "security.capability", CAP_NET_BIND_SERVICE)
        except OSError as error:
            pytest.skip(f"cannot set file capabilities here: {error}")

    before = ["setpriv", "--no-new-privs"] if caller == "no-new-privs" else []
    outcome = run([*before, *public_inquest.wrap(program)], cwd="/",
                  **({} if caller == "root" else UNPRIVILEGED))
    assert outcome.status == 0
    assert (privilege in outcome.stderr) == (outcome.stdout == "secure\n")
