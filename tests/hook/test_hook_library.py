"""What libinquest.so imports and exports. The lists change only on purpose."""

import re

import pytest

from harness import ROOT, elf, output_of

# Each is async-signal-safe by POSIX, only reads a field of libc's, or is no function.
CRASH_PATH_IMPORTS = {
    "memcmp", "memcpy", "memmove", "memset", "strlen", "_GLOBAL_OFFSET_TABLE_", "pthread_self",
    "gnu_get_libc_version", "pthread_getcpuclockid", "__freadable", "stderr", "stdout",
}
EXPORTS = {
    "pthread_create", "thrd_create",
    "sigaction", "__sigaction", "signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal",
    "sigset", "sigsuspend", "sigrelse", "sigaltstack", "sigprocmask", "pthread_sigmask",
    "execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe", "fexecve",
    "posix_spawn", "posix_spawnp", "timer_create", "prctl", "syscall", "mlockall", "dlopen",
    "sighold", "sigwait", "sigwaitinfo", "sigtimedwait", "signalfd", "dup2", "dup3",
    "dlmopen", "dlclose", "vfork", "clone", "__asan_default_options", "__inquest_published",
}


def test_signal_handlers_import_only_what_is_signal_safe(inquest, tmp_path):
    """The linker drops all that the two entries cannot reach, once no constructor keeps it."""
    built = inquest.prefix / "obj/hook"  # which keeps the objects of files that have since moved
    objects = [path for path in built.rglob("*.o") if path.stem != "load"
               and (ROOT / path.relative_to(built)).with_suffix(".c").exists()]
    (tmp_path / "script").write_text("{ local: *; };")
    output_of(["gcc", "-shared", "-nostdlib", "-o", "reachable", *objects, "-fno-lto",
               "-Wl,--gc-sections,--version-script,script,-u,entry_default,-u,entry_handled"],
              cwd=tmp_path)
    assert "server_run" in elf.symbols(tmp_path / "reachable")
    imports = elf.symbols(tmp_path / "reachable", "--undefined-only", "--dynamic").keys()
    assert imports - CRASH_PATH_IMPORTS == set()


def test_exports(inquest):
    """The API has a version. The interposers have none, or they would interpose nothing."""
    listing = output_of(["nm", "--dynamic", "--defined-only", "-j", inquest.hook])
    exported = set(listing.split()) - {"INQUEST_1"}
    declared = re.findall(r"(inquest_\w+)\(", (inquest.prefix / "include/inquest.h").read_text())
    assert exported == EXPORTS | {f"{name}@@INQUEST_1" for name in declared}


def test_it_needs_only_libc_and_is_bound_at_load(inquest):
    dynamic = output_of(["readelf", "--dynamic", inquest.hook])
    assert re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic) == ["libc.so.6"]
    assert "BIND_NOW" in dynamic


def test_it_has_at_most_40_kib_of_code(inquest):
    """Every process maps it. The limit is for one build: others make other code of the source."""
    command = (inquest.prefix / "obj/configuration").read_text()
    flags = [word for word in command.split()[1:]
             if re.match(r"-(?!std=|D_GNU_SOURCE|I|W(?![alp],))", word)]
    comment = output_of(["readelf", "--file-header", "--string-dump=.comment", inquest.hook])
    if flags != ["-O2", "-g"]:
        pytest.skip(f"the limit is for the default flags, and this build has {' '.join(flags)}")
    if "X86-64" not in comment or "clang" in comment or "GCC: (Debian 12." not in comment:
        pytest.skip("the limit is for Debian's gcc 12 on x86-64")
    sections = output_of(["size", "-A", inquest.hook])
    assert int(re.search(r"^\.text +(\d+)", sections, re.MULTILINE)[1]) <= 40 * 1024
