"""How the build finds its libraries, and gets the packages that it lacks."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, output_of, run
from harness.packaging import UNPACKED_PACKAGES
from harness.process import ENVIRONMENT


@pytest.fixture
def make(tmp_path):
    def run_make(*arguments):
        return run(["make", f"BUILD={tmp_path}/build", UNPACKED_PACKAGES, *arguments], cwd=ROOT,
                   timeout=120)
    return run_make


@pytest.fixture
def link_flags(make, tmp_path):
    def search(*variables):
        outcome = make(f"{tmp_path}/build/obj/configuration", *variables)
        assert outcome.status == 0, outcome.stderr
        return {file.stem: file.read_text().split()
                for file in tmp_path.glob("build/obj/libraries/*.libs")}
    return search


@pytest.mark.parametrize("pkg_config", ["pkg-config", "no-such-program"])
def test_debians_archives_are_taken(link_flags, pkg_config):
    flags = link_flags(f"PKG_CONFIG={pkg_config}")
    assert flags["libdw"][:2] == ["-l:libdw.a", "-l:libelf.a"]
    assert flags["json-c"] == ["-l:libjson-c.a"]
    assert "-l:libunwind.a" in flags["libunwind-ptrace"]


def test_a_useless_archive_gives_way_with_its_family_alone(link_flags, inquest, make, tmp_path):
    (tmp_path / "libelf.a").write_text("!<arch>\n")
    (tmp_path / "libz.a").write_text("!<arch>\n")
    flags = link_flags(f"LDFLAGS=-L{tmp_path}")
    assert (flags["libdw"], flags["zlib"]) == (["-ldw", "-lelf"], ["-lz"])
    assert flags["liblzma"] == ["-l:liblzma.a"]

    build = Path(inquest.prefix).resolve()
    outcome = make(f"--assume-old={build}/obj/configuration", "assemble-bundle", f"BUILD={build}",
                   f"FOUND_LIBRARIES={tmp_path}/build/obj/libraries", f"DIST={tmp_path}/dist")
    assert outcome.status == 2
    assert "no archive links for -ldw -lelf -lz" in outcome.stderr
    assert "LDFLAGS=-L" in outcome.stderr


def test_pkg_config_leads_to_a_library_elsewhere(link_flags, tmp_path):
    shutil.copy(output_of(["cc", "-print-file-name=libz.a"]).strip(), tmp_path / "libother.a")
    (tmp_path / "zlib.pc").write_text("Name: z\nDescription: z\nVersion: 1.3\n"
                                      f"Libs: -L{tmp_path} -lother\n")
    assert link_flags(f"PKG_CONFIG_PATH={tmp_path}")["zlib"] == [f"-L{tmp_path}", "-l:libother.a"]


def test_a_missing_library_is_named(make, tmp_path):
    (tmp_path / "zstd.h").write_text("#error absent\n")
    outcome = make(f"CPPFLAGS=-I{tmp_path}")
    assert outcome.status == 2 and "Missing packages: libzstd-dev\n" in outcome.stderr


def test_a_package_that_would_displace_another_is_only_unpacked(tmp_path):
    source = tmp_path / "source"
    (source / "DEBIAN").mkdir(parents=True, mode=0o755)
    (source / "DEBIAN/control").write_text("Package: rival-dev\nVersion: 1\nArchitecture: all\n"
                                           "Maintainer: none\nDescription: none\n")
    (source / "rival.h").touch()
    mocks = {"sudo": 'exec "$@"', "apt-get": f"""
        case "$*" in
        *--simulate*rival-dev*) echo 'Remv incumbent-dev [1]' ;;
        *--simulate* | update*) ;;
        download*) dpkg-deb --build {source} . ;;
        *) echo "$*" >>{tmp_path}/installs ;;
        esac"""}
    for name, script in mocks.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{ENVIRONMENT['PATH']}",
           "UNPACKED_PACKAGES": str(tmp_path / "unpacked")}

    script = ROOT / "packaging/need-packages"
    assert "would remove incumbent-dev" in output_of([script, "rival-dev", "meek-dev"], env=env)
    assert (tmp_path / "unpacked/rival-dev/rival.h").exists()
    [install] = (tmp_path / "installs").read_text().splitlines()
    assert "--no-remove" in install and "meek-dev" in install and "rival" not in install
    assert output_of([script, "rival-dev"], env=env) == ""
