"""Who may dump a process, what they may ask for, and where the process may be."""

import os
import secrets
import signal
import socket
import struct
from ctypes import CDLL, c_long
from pathlib import Path

import pytest
import seccomp

from harness import Process, Report, run, wait_until
from harness.living import every_way, hooked_ways
from harness.sandbox import NOBODY

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can be several users")
AS_NOBODY = dict(user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")
# Either of the other two lets recent kernels show the memory map.
WITHOUT_PTRACE = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-perfmon"]
STRANGER_WHO_MAY_SIGNAL = ["setpriv", "--reuid=1234", "--inh-caps=+kill", "--ambient-caps=+kill"]
MAGIC, SI_QUEUE = 0x54534e49, -1


def assert_left_alone(process, message, **arguments):
    before = process.wakeups()
    assert message in process.refusal(**arguments)
    assert process.wakeups() == before
    process.end_unharmed()


@pytest.mark.parametrize("option", ["dump", "enable"])
@pytest.mark.parametrize("steps", [[], ["catch_urg", "idler"]], ids=["plain", "own-handlers"])
@hooked_ways
def test_hook_that_is_turned_off(living, way, option, steps):
    assert_left_alone(living(*steps, **{option: "no"}, **way), "dump=no or enable=no")


def test_hook_that_is_turned_off_in_a_process_that_has_wiped_its_environment(living):
    assert_left_alone(living("wipe_environment", "catch_urg", dump="no"), "dump=no or enable=no")


@needs_root
@hooked_ways
def test_own_user_and_root_are_answered(living, way, public_inquest):
    process = living(hook=public_inquest, user=AS_NOBODY, **way)
    assert process.dump(**AS_NOBODY).threads_in("serve")
    assert process.dump().threads_in("serve")


@needs_root
def test_stranger_is_not(living, public_inquest):
    process = living(hook=public_inquest, user=AS_NOBODY)
    assert "only root and its own user" in process.refusal(through=STRANGER_WHO_MAY_SIGNAL)
    process.wait_for_states("S")
    assert_left_alone(process, "permission denied", through=["setpriv", "--reuid=1234"])


@needs_root
def test_undumpable_service_answers_root_only(living, public_inquest):
    process = living("undumpable", "deadlock", hook=public_inquest, user=AS_NOBODY)
    assert "not dumpable" in process.refusal(**AS_NOBODY)
    report = process.dump(through=WITHOUT_PTRACE)
    assert report.cause.kind == "deadlock" and report.threads_in("lock_both")
    process.end_unharmed()


@needs_root
@pytest.mark.parametrize("step", ["block_urg", "ignore_urg"])
def test_spare_signal_where_the_map_is_hidden(living, public_inquest, step):
    process = living(step, hook=public_inquest, user=AS_NOBODY)
    assert process.dump(through=WITHOUT_PTRACE).threads_in("serve")
    process.end_unharmed()


@needs_root
@pytest.mark.parametrize("steps", [["idler"], ["catch_everything", "idler"]], ids=["c", "like-go"])
def test_no_hook_and_no_right_to_trace(living, steps):
    process = living(*steps, hook=None, user=AS_NOBODY)
    assert_left_alone(process, "CAP_SYS_PTRACE", through=WITHOUT_PTRACE)


def test_no_hook_and_a_seccomp_filter(living):
    assert_left_alone(living(hook=None, asked=True), "seccomp")


def test_no_hook_and_another_tracer(living):
    process = living(hook=None)
    with Process(["strace", "-p", process.pid]) as strace:
        wait_until(lambda: process.status("TracerPid") != "0")
        assert f"process {strace.pid} traces it already" in process.refusal()


def test_hook_answers_under_another_tracer(living):
    process = living()
    with Process(["strace", "-o", os.devnull, "-p", process.pid]):
        wait_until(lambda: process.status("TracerPid") != "0")
        process.wait_for_states("S")
        assert process.dump().threads_in("serve")


@needs_root
def test_other_network_namespace(living):
    process = living(through=["unshare", "--net"], asked=True)
    assert process.dump().threads_in("serve")
    wait_until(lambda: not process.children())
    process.wait_for_states("S")
    assert_left_alone(process, "another network namespace",
                      through=["setpriv", "--bounding-set=-sys_admin"])


@needs_root
@every_way
def test_process_one_of_a_container(living, way):
    process = living("catch_chld", "deadlock", "receiver", **way,
                     through=["unshare", "--pid", "--fork", "--mount-proc"])
    [process.pid] = process.children()
    process.wait_for_states("S")
    report = process.dump()
    assert (report.process.pid, report.cause.kind) == (1, "deadlock")
    assert [thread.tid for thread in report.threads_in("receive")] == [4] and not report.incomplete
    assert [thread.name for thread in process.dump(f"--thread={process.tids()[1]}").threads] == [
        "left"]
    wait_until(lambda: not process.children())
    process.end_unharmed()


def request_socket_of(command):
    """The name of the socket that the command listens on, once it does."""
    descriptors = run(["ls", "-l", f"/proc/{command.pid}/fd"]).stdout
    for line in Path("/proc/net/unix").read_text().splitlines()[1:]:
        _, _, _, flags, _, _, inode, *name = line.split()
        if int(flags, 16) and f"socket:[{inode}]" in descriptors:
            return name[0].replace("@", "\0")


def test_only_the_process_itself_may_answer(living):
    process = living("block_raw", "block_stop_signal", asked=True)
    with Process(process.dump_command("--deadline=none")) as command:
        wait_until(lambda: request_socket_of(command))
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
            other.connect(request_socket_of(command))
            assert other.recv(1024) == b""
        process.end_unharmed()
        assert command.finish().status == 1


def signal_by_hand(process):
    """The listening socket."""
    nonce = secrets.randbits(63)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"\0inquest-dump-{nonce:x}")
    listener.listen()
    info = struct.pack("iii4xiIQ96x", signal.SIGURG, MAGIC + 1, SI_QUEUE, 0, 0, nonce)
    number = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "rt_sigqueueinfo")
    assert CDLL(None).syscall(c_long(number), process.pid, signal.SIGURG, info) == 0
    return listener


def ask_by_hand(process, options, kind=1):
    """The records of the answer, none of which may bring a descriptor."""
    with signal_by_hand(process) as listener:
        listener.settimeout(20)
        with listener.accept()[0] as connection:
            connection.send(struct.pack("6I32s512s456x", MAGIC, 1, 1024, 0, kind, 5000, b"",
                                        options.encode()))
            records = []
            while (message := socket.recv_fds(connection, 1 << 16, 1))[0]:
                assert not message[1]
                records.append(message[0])
            return records


def test_requester_gets_no_memory_and_names_no_path(living, tmp_path):
    process = living(memory="yes")
    keys = "output-to", "json-to", "summary-to"
    paths = ",".join(f"{key}={tmp_path}/{key}" for key in keys)
    *data, end = ask_by_hand(process, f"registers=all,memory=yes,backtracer=/missing,{paths}")
    report = Report.only_one_in(b"".join(record[1:] for record in data).decode())
    registers = report.threads[0].registers.values()
    assert end == b"z" and registers and not any(register.memory for register in registers)
    assert not list(tmp_path.iterdir())
    process.end_unharmed()


def test_requester_chooses_no_debug_directory(living, inquest, compiler, tmp_path):
    program = compiler.build("living.c")
    assert run(["strip", "-o", tmp_path / "bare", program]).status == 0
    process = living(hook=None, through=[*inquest.wrap(), "sh", "-c", f"exec {tmp_path}/bare"])
    answer = b"".join(ask_by_hand(process, f"debug-dir={program.parent}"))
    assert b'"frames"' in answer and b'"serve"' not in answer


def test_request_for_a_crash_report_is_refused(living):
    process = living()
    assert [record[:1] for record in ask_by_hand(process, "", kind=0)] == [b"e"]
    process.end_unharmed()


def test_request_is_not_answered_with_dump_off(living):
    process = living(dump="no", dump_signal="URG")
    with signal_by_hand(process) as listener:
        process.end_unharmed()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
