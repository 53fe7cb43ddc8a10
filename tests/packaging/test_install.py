"""The parts find each other wherever the tree is put."""

import shutil
from signal import SIGSEGV

from harness import ROOT, Inquest, marker, output_of, run
from harness.packaging import UNPACKED_PACKAGES, clone_sources


def assert_works(tree, crasher):
    program = [crasher, "null_write"]
    for argv in tree.wrap(*program, format="json"), tree.preload(*program):
        assert run(argv).died_of(SIGSEGV).crashed.frames[0].place == marker("null_write")


def test_a_copied_tree_uses_its_own_parts(inquest, crasher, tmp_path):
    copy = inquest.copy_to(tmp_path / "copy")
    assert_works(copy, crasher)

    copy.backtracer.unlink()
    outcome = run(copy.wrap(crasher, "null_write"))
    assert outcome.status == -SIGSEGV
    assert "SIGSEGV" in outcome.stderr and "faults.c" not in outcome.stderr


def test_parts_reached_through_symbolic_links(inquest, crasher, tmp_path):
    links = Inquest(tmp_path)
    for link, real in (links.command, inquest.command), (links.hook, inquest.hook):
        link.parent.mkdir()
        link.symlink_to(real)
    assert_works(links, crasher)


def test_install_and_uninstall(inquest, crasher, tmp_path):
    def make(target):
        # Other tests are using this build, so make may not rebuild it with other flags.
        output_of(["make", "-o", "all", "-o", "musl", target, f"BUILD={inquest.prefix}",
                   f"DESTDIR={tmp_path}", "PREFIX=/opt/inquest"], cwd=ROOT)

    make("install")
    installed = Inquest(tmp_path / "opt/inquest")
    assert_works(installed, crasher)

    neighbour = installed.command.with_name("another-tool")
    neighbour.touch()
    make("uninstall")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [neighbour]
    assert not installed.backtracer.parent.exists()


def test_an_install_from_a_clone_outlives_the_checkout(crasher, tmp_path):
    checkout = clone_sources(tmp_path / "checkout")
    output_of(["make", "-j2", "install", "CFLAGS=-O0", f"PREFIX={tmp_path}/prefix",
               UNPACKED_PACKAGES], cwd=checkout, timeout=300)
    shutil.rmtree(checkout)
    installed = Inquest(tmp_path / "prefix")
    assert_works(installed, crasher)
    output_of([installed.command, "doctor"])


def test_the_demo_crashes_where_it_should(inquest, compiler):
    report = run(inquest.preload(compiler.build("../../docs/examples/orders.c"))).died_of(SIGSEGV)
    assert report.crashed.functions[:3] == ["discounted", "checkout", "worker_main"]
    assert report.crashed.frames[0].inlined
