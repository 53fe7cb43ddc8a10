"""With no unwind tables, a frame is measured from its code, and stale addresses in it are left."""

from signal import SIGSEGV

import pytest

from harness import machine, output_of, run

pytestmark = [pytest.mark.sanitized,
              pytest.mark.skipif(machine.CPU != "x86_64", reason="only x86-64 code is walked")]

# Without a red zone or a canary, the word at the stack pointer is the frame's own to overwrite.
FLAGS = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-toplevel-reorder",
         "-fno-reorder-functions", "-mno-red-zone", "-fno-stack-protector"]


def stack_of(inquest, program, kind):
    functions = run(inquest.preload(program, kind)).died_of(SIGSEGV).crashed.functions
    assert "main" in functions and functions[-1] == "_start", functions
    return functions[:functions.index("main")]


def test_a_frame_that_ends_in_leave(inquest, compiler):
    program = compiler.build("stale_returns.c", *FLAGS, "-fno-omit-frame-pointer")
    assert "leave" in output_of(["objdump", "--disassemble=returns", program])
    assert stack_of(inquest, program, "returns") == ["returns"]


@pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("kind, stack", [("before_call", ["gives_up"]),
                                         ("in_call", ["die", "gives_up"])])
def test_the_function_after_a_call_that_never_returns(inquest, compiler, frames, kind, stack):
    program = compiler.build("stale_returns.c", *FLAGS, frames)
    in_order = output_of(["nm", "--numeric-sort", "--format=just-symbols", program]).split()
    assert in_order[in_order.index("gives_up") + 1] == "neighbour"
    assert stack_of(inquest, program, kind) == stack
