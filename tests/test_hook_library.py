"""What libinquest.so imports and exports. The lists change only on purpose."""

import re

from harness import elf, output_of

# Each is async-signal-safe by POSIX, or is no function.
CRASH_PATH_IMPORTS = {
    "memcmp", "memcpy", "memmove", "memset", "strlen", "_GLOBAL_OFFSET_TABLE_",
}
EXPORTS = {
    "pthread_create", "thrd_create",
    "sigaction", "__sigaction", "signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal",
    "sigset", "sigsuspend", "sigrelse", "sigaltstack", "sigprocmask", "pthread_sigmask",
    "execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe", "fexecve",
    "posix_spawn", "posix_spawnp", "__asan_default_options",
}


def imports_reachable_from(roots, objects):
    """Follows undefined symbols from object to object, and returns those that none defines."""
    owners = {name: path for path in objects
              for name in elf.symbols(path, "--defined-only", "--extern-only")}
    # A variable that starts as zero, such as the settings, leads to none of its file's code.
    zeroed = {name for path in objects for name in elf.symbols(path, kinds="B")}
    imports, visited, pending = set(), set(), set(roots)
    while pending:
        visited.add(path := pending.pop())
        undefined = elf.symbols(path, "--undefined-only").keys() - zeroed
        imports |= undefined - owners.keys()
        pending |= {owners[name] for name in undefined & owners.keys()} - visited
    return imports


def test_the_crash_path_imports_only_what_is_signal_safe(inquest):
    objects = inquest.prefix / "obj/hook"
    crash_path = list(objects.glob("runtime-hook/crash/*.o"))
    assert crash_path
    imports = imports_reachable_from(crash_path, list(objects.rglob("*.o")))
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
