"""`make bundle`, in a root with the crashing program, its libc and nothing else."""

import os
import re
import shutil
import tarfile
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest

from harness import ROOT, Inquest, marker, output_of, run
from harness.packaging import (UNPACKED_PACKAGES, BareRoot, clone_sources, glibc_needed,
                               libraries_needed, make_package)

HOOK = "/opt/inquest/lib/libinquest.so"
COMMAND = "/opt/inquest/bin/inquest"
# To try one more, name its sysroot in OLD_GLIBC_SYSROOT.
OLD_GLIBCS = ["2.17", "2.28", *(["old_glibc"] if os.environ.get("OLD_GLIBC_SYSROOT") else [])]


@pytest.fixture(scope="module")
def tarball(pytestconfig, shared_directory):
    return make_package("bundle", pytestconfig.getoption("--build"), shared_directory / "bundle")


@pytest.fixture
def bundle(tarball, tmp_path):
    shutil.unpack_archive(tarball, tmp_path / "root/opt")
    return Inquest(tmp_path / "root/opt/inquest")


@pytest.fixture
def root(sandbox, bundle, compiler, tmp_path):
    program = compiler.build("bare_crash.c")
    root = BareRoot(tmp_path / "root")
    root.add(program, "/program")
    root.add_libraries_of(program)
    return root


class Libc:
    """A root with the bundle and one libc, and the way to build for it."""

    def __init__(self, root, compiler, flags=(), cc=None):
        self.root, self.compiler, self.flags, self.cc = root, compiler, flags, cc

    def add(self, source, name, *flags):
        built = self.compiler.build(source, *self.flags, *flags, cc=self.cc)
        self.root.add(built, name)
        return built

    def add_lone_program(self):
        """libc comes first, or an old libpthread would be linked for its fork."""
        program = self.add("portable/lone.c", "/lone", "-Iruntime-hook/api", "-lc")
        assert len(libraries_needed(program)) == 1

    def run_hooked(self, *argv):
        return self.root.run(*argv, LD_PRELOAD=HOOK, INQUEST="format=json")


@pytest.fixture
def libc(request, sandbox, inquest, bundle, compiler, tmp_path):
    root = BareRoot(tmp_path / "root")
    if request.param == "host":
        root.add_libraries_of(inquest.hook)
        return Libc(root, compiler)
    if request.param == "musl":
        root.add(f"/lib/ld-musl-{os.uname().machine}.so.1")
        return Libc(root, compiler, cc="musl-gcc")
    if request.param == "old_glibc":
        sysroot = Path(os.environ["OLD_GLIBC_SYSROOT"])
    else:
        sysroot = inquest.prefix / f"glibc-{request.param}/x86_64-conda-linux-gnu/sysroot"
        if not sysroot.exists():
            pytest.skip("`make test` installs an old glibc only on x86-64, and with micromamba")
    for library in Path(sysroot, "lib64").glob("*.so.*"):
        root.add(library, f"/lib64/{library.name}")
    return Libc(root, compiler, [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64",
                                 f"-L{sysroot}/usr/lib64", f"-Wl,-rpath-link,{sysroot}/lib64"])


def assert_reported(outcome, place="bare_crash"):
    assert outcome.status == 128 + SIGSEGV, outcome.stderr
    assert not outcome.report.incomplete
    top = outcome.report.crashed.frames[0]
    path, line = marker(place)
    assert (Path(top.file).name, top.line) == (path.name, line)


def assert_serves(root, hook=HOOK):
    assert_reported(root.run("/program", LD_PRELOAD=hook, INQUEST="format=json"))
    assert_reported(root.run(COMMAND, "run", "--format=json", "/program"))
    doctor = root.run(COMMAND, "doctor", LD_PRELOAD=hook)
    assert doctor.status == 0 and "the stack of every thread" in doctor.stdout


@pytest.mark.parametrize("libc", ["host", "musl", *OLD_GLIBCS], indirect=True)
def test_one_hook_serves_every_libc(libc):
    libc.add("bare_crash.c", "/program")
    assert_serves(libc.root)


@pytest.mark.parametrize("libc", ["host", "musl", *OLD_GLIBCS], indirect=True)
def test_one_allocation_recorder_serves_every_libc(libc):
    libc.add("recorder/entry_points.c", "/program", "-ldl")
    outcome = libc.root.run(COMMAND, "run", "--track-allocations", "/program")
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.parametrize("libc", ["musl"], indirect=True)
def test_the_path_for_musl_leads_to_the_same_hook(libc, bundle):
    assert (bundle.prefix / "lib/musl/libinquest.so").samefile(bundle.hook)
    libc.add("bare_crash.c", "/program")
    assert_serves(libc.root, "/opt/inquest/lib/musl/libinquest.so")


@pytest.mark.parametrize("libc", ["musl"], indirect=True)
def test_a_musl_program_links_with_it(libc, bundle):
    libc.add("runtimes/musl_api.c", "/program", "-fno-omit-frame-pointer",
             f"-I{bundle.prefix}/include", f"-L{bundle.prefix}/lib/musl", "-linquest",
             "-Wl,-rpath,/opt/inquest/lib/musl")
    outcome = libc.root.run("/program")
    assert outcome.status == 0 and "use_api" in outcome.stdout, outcome.stderr
    outcome = libc.root.run("/program", "crash", INQUEST="format=json")
    assert outcome.status == 128 + SIGABRT and "use_api" in outcome.report.crashed.functions


@pytest.mark.parametrize("mode", ["crash", "fork", "vfork"])
@pytest.mark.parametrize("libc", ["musl", *OLD_GLIBCS], indirect=True)
def test_a_program_with_libc_alone(libc, mode):
    libc.add_lone_program()
    for name in "libdl.so.2", "libpthread.so.0":
        (libc.root.path / "lib64" / name).unlink(missing_ok=True)
    assert_reported(libc.run_hooked("/lone", mode), "lone_crash")


@pytest.mark.parametrize("libc", OLD_GLIBCS, indirect=True)
def test_the_api_loads_what_it_needs_of_an_old_glibc(libc):
    libc.add_lone_program()
    outcome = libc.run_hooked("/lone", "watchdog")
    assert outcome.status == 0 and outcome.report.threads_in("main"), outcome.stderr

    assert libc.run_hooked("/lone", "capture").stdout == "0\n"
    libc.add("portable/unwinder.c", "/lib64/libunwind.so.8", "-shared", "-fPIC")
    assert libc.run_hooked("/lone", "capture").stdout not in ("", "0\n")


@pytest.mark.parametrize("function, cause", [
    ("overflow", "stack-overflow"), ("masked", "null-dereference"), ("timer", "null-dereference")])
@pytest.mark.parametrize("libc", ["musl", *OLD_GLIBCS], indirect=True)
def test_a_plugin_that_brings_the_threads(libc, function, cause):
    assert "libpthread.so.0" not in libraries_needed(libc.add("portable/host.c", "/host", "-ldl"))
    libc.add("portable/plugin.c", "/plugin.so", "-shared", "-fPIC", "-lrt")
    outcome = libc.run_hooked("/host", "/plugin.so", function)
    assert outcome.status == 128 + SIGSEGV, outcome.stderr
    assert outcome.report.cause.kind == cause


@pytest.mark.parametrize("libc", OLD_GLIBCS, indirect=True)
def test_it_does_not_hide_a_plugins_own_thrd_create(libc):
    libc.add("portable/host.c", "/host", "-ldl")
    libc.add("portable/own_c11.c", "/plugin.so", "-shared", "-fPIC", "-fno-builtin")
    assert libc.run_hooked("/host", "/plugin.so", "create").status == 42


@pytest.mark.parametrize("libc", OLD_GLIBCS, indirect=True)
@pytest.mark.parametrize("flags", [[], ["-Wl,--no-as-needed", "-ldl"]], ids=["alone", "libdl"])
def test_posix_spawn_is_the_current_version(libc, flags):
    """The first would look for a shell to run this."""
    (libc.root.path / "text").write_text("exit\n")
    (libc.root.path / "text").chmod(0o755)
    libc.add("spawn_errors.c", "/spawn", *flags)
    bare, hooked = libc.root.run("/spawn", "/text"), libc.run_hooked("/spawn", "/text")
    assert (hooked.status, hooked.stdout) == (0, bare.stdout)


def test_a_new_glibc_pays_nothing_for_the_old_ones(inquest, bundle, compiler, tmp_path):
    """It makes the same system calls as the hook that is built for this machine alone."""
    program = compiler.build("portable/lone.c", f"-I{bundle.prefix}/include")
    calls = []
    for hook in inquest.hook, bundle.hook:
        shutil.copy(hook, tmp_path / "libinquest.so")
        output_of(["strace", "-o", tmp_path / "trace", "-E", f"LD_PRELOAD={tmp_path}/libinquest.so",
                   program])
        calls.append(re.findall(r'^(\w+)\((?:AT_FDCWD, "(.*?)")?', (tmp_path / "trace").read_text(),
                                re.M))
    assert calls[0] == calls[1] and ("sigaltstack", "") in calls[0]
    assert libraries_needed(bundle.hook) == ["libc.so.6"]


def test_it_exports_what_the_usual_hook_does(inquest, bundle):
    usual, bundled = (output_of(["nm", "--dynamic", "--defined-only", "-j", tree.hook])
                      for tree in (inquest, bundle))
    assert usual == bundled and "thrd_create" in bundled


def test_doctor_sees_a_wrong_preload(root):
    doctor = root.run(COMMAND, "doctor", LD_PRELOAD="/lib/libinquest.so")
    assert doctor.status == 1 and "LD_PRELOAD names /lib/libinquest.so" in doctor.stdout


def test_zlib_inflates_and_checks_a_debug_file(bundle, compiler, tmp_path):
    """With no build ID, only the link's CRC can match the two."""
    program = shutil.copy(compiler.build("crasher/*.c", "-Wl,--build-id=none"), tmp_path)
    debug = f"{program}.debug"
    output_of(["objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", program, debug])
    output_of(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program])
    report = run(bundle.preload(program, "null_write")).died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("null_write")


def test_zlib_gives_the_same_frames_as_isal(bundle, inquest, crasher):
    """libc's debug sections are many windows long."""
    stacks = [[(frame.function, frame.file, frame.line) for frame in
               run(tree.preload(crasher, "on_thread", "null_write")).report.crashed.frames]
              for tree in (bundle, inquest)]
    assert stacks[0] == stacks[1] and all(line for _, _, line in stacks[0])


def test_debuginfod_is_a_note(bundle, crasher, tmp_path):
    output_of(["strip", "-o", tmp_path / "stripped", crasher])
    argv = bundle.wrap(tmp_path / "stripped", "null_write", debuginfod="yes", format="json")
    assert "the bundle cannot load libdebuginfod" in str(run(argv).died_of(SIGSEGV).notes)


def test_it_carries_the_licences(bundle):
    text = (bundle.prefix / "THIRD-PARTY-LICENCES").read_text()
    sources = set(re.findall(r"^==== ([\w-]+)=", text, re.M))
    assert {"glibc", "elfutils", "libunwind", "libiberty", "libbsd", "json-c", "zlib"} <= sources
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in text


def test_a_builders_own_archive_is_linked_and_credited(inquest, tmp_path):
    shutil.copy(output_of(["cc", "-print-file-name=libiberty.a"]).strip(), tmp_path)
    tarball = make_package("bundle", inquest.prefix, tmp_path / "dist",
                           f"LDFLAGS=-L{tmp_path} -Wl,-Map={tmp_path}/")
    assert f"{tmp_path}/libiberty.a" in (tmp_path / "inquest-backtracer.map").read_text()
    shutil.unpack_archive(tarball, tmp_path)
    text = (tmp_path / "inquest/THIRD-PARTY-LICENCES").read_text()
    assert "==== libiberty.a, the builder's own; these are the terms of Debian's libiberty" in text
    assert "==== libiberty=" not in text and str(tmp_path) not in text


def test_the_oldest_glibc_is_as_documented(inquest):
    manual = (ROOT / "docs/installing.md").read_text()
    usual, bundled = re.findall(r"\| glibc (2\.\d+) ", manual)
    assert glibc_needed(inquest.hook) <= tuple(map(int, usual.split(".")))
    assert bundled == OLD_GLIBCS[0]


def assert_asks_for_no_version(prefix):
    for name in "lib/libinquest.so", "libexec/inquest/inquest-trial":
        assert libraries_needed(prefix / name) == ["libc.so.6"]
        dynamic = output_of(["readelf", "--dynamic", prefix / name])
        assert "VERNEED" not in dynamic and "RELR" not in dynamic


def test_it_asks_for_no_version_of_the_builders_glibc(bundle):
    assert_asks_for_no_version(bundle.prefix)


def test_a_packagers_flags_do_not_spoil_it_for_an_old_glibc(inquest, tarball, tmp_path):
    other = make_package("bundle", inquest.prefix, tmp_path / "flags", "OLD_GLIBC=1",
                         "LDFLAGS=-fuse-ld=mold -Wl,-z,pack-relative-relocs")
    assert other.name == tarball.name
    assert other.with_name(other.name.replace(".tar", "-old-glibc.tar")).samefile(other)
    shutil.unpack_archive(other, tmp_path)
    assert_asks_for_no_version(tmp_path / "inquest")


@pytest.mark.parametrize("name, links", [
    ("getauxval", True), ("getrandom", False), ("pthread_join", False),
    ("__isoc23_strtol", False)])
def test_an_import_that_an_old_glibc_lacks_fails_the_link(tmp_path, name, links):
    output_of([ROOT / "packaging/portable/stand-in-libc", "cc", tmp_path / "libc.so.6"])
    (tmp_path / "user.c").write_text(f"void {name}(void); void use(void) {{ {name}(); }}")
    outcome = run(["cc", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,defs", "-o", tmp_path / "user.so",
                   tmp_path / "user.c", tmp_path / "libc.so.6"])
    assert (outcome.status == 0) == links and (name in outcome.stderr) != links


@pytest.mark.full
def test_two_checkouts_give_the_same_bytes(tmp_path):
    tarballs = []
    for name in "one", "another/one":
        checkout = clone_sources(tmp_path / name)
        output_of(["make", "-j2", "bundle", "SOURCE_DATE_EPOCH=1700000000", UNPACKED_PACKAGES],
                  cwd=checkout, timeout=600, umask=0o077 if tarballs else 0o022)
        tarballs += checkout.glob("build/dist/*.tar.gz")
    assert tarballs[0].read_bytes() == tarballs[1].read_bytes()


def test_nothing_of_the_builder_is_in_it(tarball):
    with tarfile.open(tarball) as archive:
        assert len({(entry.uid, entry.uname, entry.mtime) for entry in archive}) == 1
        for entry in filter(tarfile.TarInfo.isfile, archive):
            assert f"{ROOT}/".encode() not in archive.extractfile(entry).read(), entry.name
            assert entry.mode in (0o644, 0o755)
