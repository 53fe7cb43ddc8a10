"""`make bundle`, in a root with the crashing program, its libc and nothing else."""

import os
import re
import shutil
import tarfile
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import ROOT, Inquest, marker, output_of, run
from harness.packaging import (UNPACKED_PACKAGES, BareRoot, clone_sources, glibc_needed,
                               libraries_by_import, make_package)

HOOK = "/opt/inquest/lib/libinquest.so"
COMMAND = "/opt/inquest/bin/inquest"


@pytest.fixture(scope="module")
def tarball(pytestconfig, shared_directory):
    return make_package("bundle", pytestconfig.getoption("--build"), shared_directory / "bundle")


@pytest.fixture
def old_bundle(inquest, tmp_path):
    tarball = make_package("bundle", inquest.prefix, tmp_path / "dist", "OLD_GLIBC=1")
    shutil.unpack_archive(tarball, tmp_path / "old/opt")
    return Inquest(tmp_path / "old/opt/inquest")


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


def assert_reported(outcome):
    assert outcome.status == 128 + SIGSEGV, outcome.stderr
    assert not outcome.report.incomplete
    top = outcome.report.crashed.frames[0]
    path, line = marker("bare_crash")
    assert (Path(top.file).name, top.line) == (path.name, line)


def assert_serves(root, hook=HOOK):
    assert_reported(root.run("/program", LD_PRELOAD=hook, INQUEST="format=json"))
    assert_reported(root.run(COMMAND, "run", "--format=json", "/program"))
    doctor = root.run(COMMAND, "doctor", LD_PRELOAD=hook)
    assert doctor.status == 0 and "the stack of every thread" in doctor.stdout


def test_it_needs_nothing_else(root):
    assert_serves(root)


def test_it_serves_a_root_with_musl_alone(sandbox, bundle, compiler, tmp_path):
    root = BareRoot(tmp_path / "root")
    root.add(compiler.build("bare_crash.c", cc="musl-gcc"), "/program")
    root.add(next(Path("/lib").glob(f"ld-musl-{os.uname().machine}.so.1")))
    assert_serves(root, "/opt/inquest/lib/musl/libinquest.so")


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
    assert {"glibc", "elfutils", "libunwind", "libiberty", "libbsd", "yajl", "zlib"} <= sources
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


def test_the_oldest_glibc_is_as_documented(inquest, bundle, old_bundle):
    manual = (ROOT / "docs/installing.md").read_text()
    claims = [(2, int(minor)) for minor in re.findall(r"\| glibc 2\.(\d+) ", manual)]
    for tree, claim in zip([inquest, bundle, old_bundle], claims, strict=True):
        assert glibc_needed(tree.hook) <= claim
    for file in old_bundle.hook, old_bundle.backtracer.with_name("inquest-trial"):
        assert glibc_needed(file) <= claims[-1]
        dynamic = output_of(["readelf", "--dynamic", file])
        assert "[libdl.so.2]" in dynamic and "[libpthread.so.0]" in dynamic


def test_each_import_names_its_library_in_an_old_glibc(old_bundle):
    """Before 2.30, the loader refuses to start a program if one names another."""
    for file in old_bundle.hook, old_bundle.backtracer.with_name("inquest-trial"):
        libraries = libraries_by_import(file)
        assert {"libc.so.6", "libpthread.so.0"} <= set(libraries.values())
        for name, library in libraries.items():
            if name.startswith("dl"):
                assert library == "libdl.so.2", name
            elif name.startswith("pthread_") and name != "pthread_self":
                assert library == "libpthread.so.0", name
            else:
                assert library == "libc.so.6", name


def test_a_packagers_link_flags_do_not_spoil_it_for_an_old_glibc(inquest, old_bundle, tmp_path):
    tarball = make_package("bundle", inquest.prefix, tmp_path / "flags", "OLD_GLIBC=1",
                           "LDFLAGS=-fuse-ld=mold -Wl,-z,pack-relative-relocs")
    shutil.unpack_archive(tarball, tmp_path)
    for name in "lib/libinquest.so", "libexec/inquest/inquest-trial":
        file = tmp_path / "inquest" / name
        assert libraries_by_import(file) == libraries_by_import(old_bundle.prefix / name)
        assert "RELR" not in output_of(["readelf", "--dynamic", file])


def test_it_offers_no_function_that_an_old_glibc_lacks(old_bundle):
    exports = output_of(["nm", "--dynamic", "--defined-only", "-j", old_bundle.hook]).split()
    assert "pthread_create" in exports and "thrd_create" not in exports


def test_the_bundle_for_old_glibc_serves_a_new_one(sandbox, old_bundle, compiler, tmp_path):
    program = compiler.build("bare_crash.c")
    root = BareRoot(tmp_path / "old")
    root.add(program, "/program")
    root.add_libraries_of(old_bundle.hook)
    assert_serves(root)


@pytest.mark.full
def test_it_runs_on_an_old_glibc(sandbox, old_bundle, compiler, tmp_path):
    if not (sysroot := os.environ.get("OLD_GLIBC_SYSROOT")):
        pytest.skip("OLD_GLIBC_SYSROOT does not name a sysroot with an old glibc")
    root = BareRoot(tmp_path / "old")
    for library in Path(sysroot, "lib64").glob("*.so.*"):
        root.add(library, f"/lib64/{library.name}")
    flags = f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"
    root.add(compiler.build("bare_crash.c", *flags), "/program")
    assert_serves(root)

    # The first version of posix_spawn would look for a shell to run this.
    (root.path / "text").write_text("exit\n")
    (root.path / "text").chmod(0o755)
    root.add(compiler.build("spawn_errors.c", *flags), "/spawn")
    bare, hooked = root.run("/spawn", "/text"), root.run("/spawn", "/text", LD_PRELOAD=HOOK)
    assert (hooked.status, hooked.stdout) == (0, bare.stdout)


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
