"""What gdb and lldb make of the cores and minidumps of programs/cores/keepsakes.c."""

import re
from signal import SIGSEGV

from harness import run

SECRETS = [b"argument-secret", b"environment-secret", b"proxy-secret", b"later-secret",
           b"mapping-secret", b"global-secret"]
ENVIRONMENT = {"TOKEN": "environment-secret", "https_proxy": "proxy-secret"}


def crash_into(directory, inquest, program, how="plain", before=(), **options):
    """Both kinds of file go to `directory`, unless `options` say otherwise."""
    options = {"format": "json", "core_to": directory, "minidump_to": directory, **options}
    outcome = run([*before, *inquest.wrap(program, how, "argument-secret", **options)],
                  env=ENVIRONMENT)
    assert outcome.status == -SIGSEGV, outcome.stderr
    return outcome


def only(directory, extension):
    (path,) = directory.glob(f"*.{extension}")
    return path


def gdb(program, core, *commands):
    outcome = run(["gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), program, core])
    return outcome.stdout + outcome.stderr


def lldb(program, core, *commands):
    words = [word for each in commands for word in ("-o", each)]
    return run(["lldb", "--no-lldbinit", "--batch", *words, "--core", core, program]).stdout


def lldb_stacks(program, core):
    """The addresses of each thread's frames."""
    threads = re.split(r"^[ *]+thread #", lldb(program, core, "bt all"), flags=re.MULTILINE)[1:]
    return [[int(address, 16) for address in re.findall(r"frame #\d+: (0x\w+)", thread)]
            for thread in threads]
