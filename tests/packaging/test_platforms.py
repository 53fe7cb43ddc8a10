"""What the build and the hook do where the machine is not as they would like."""

from signal import SIGSEGV

import pytest
import seccomp

from harness import ROOT, run


@pytest.mark.parametrize("cpu", ["riscv64", "i686", "aarch64_be"])
def test_another_cpu_fails_the_build(tmp_path, cpu):
    outcome = run(["make", "-C", ROOT, f"BUILD={tmp_path}", f"CC=clang --target={cpu}-linux-gnu"])
    assert outcome.status == 2
    assert f"does not support the {cpu} CPU, only x86_64 and aarch64" in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_threads_stop_where_no_signal_can_be_queued(public_inquest, crasher, sandbox):
    argv = public_inquest.wrap(crasher, "with_workers=2", "null_write", format="json")
    report = sandbox.run(argv, rules={"rt_tgsigqueueinfo": seccomp.ERRNO(1)}).died_of(SIGSEGV)
    assert len(report.threads_in("worker_main")) == 2
