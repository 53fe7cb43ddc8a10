"""scenes.py LIBRARY SCENE [rest]: each thread prints its stack as Python sees it, and goes native.

The main thread crashes with the GIL held, or with `rest` waits for its input to end.
"""

import asyncio
import atexit
import ctypes
import json
import os
import sys
import threading

holding = ctypes.PyDLL(sys.argv[1])
releasing = ctypes.CDLL(sys.argv[1])
arrivals, arrived = os.pipe()


def record(result):
    frames = []
    frame = sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.append([name, code.co_filename, frame.f_lineno])
        frame = frame.f_back
    os.write(1, json.dumps([threading.get_native_id(), frames]).encode() + b"\n")
    return result


def rest():
    releasing.native_rest(record(arrived))


def finish():
    if sys.argv[3:]:
        os.read(record(0), os.write(1, b"ready\n"))
        os._exit(0)
    holding.native_crash(record(0))


class Shop:
    def __init__(self, then):
        self.secret = "hunter2"
        list(self.orders(then))

    def orders(self, then):
        def callback():
            then()
            return 0

        yield releasing.native_call(ctypes.CFUNCTYPE(ctypes.c_int)(callback))


def with_names(then):
    """Each width of string, and a step between lines that no single entry can hold."""
    for name, file in ("café", "/é.py"), ("计算", "/路径.py"), ("𠀀", "/🐍.py"):
        scope = {"then": then}
        exec(compile(f"def {name}():\n    a = 1" + "\n" * 700 + "    then()", file, "exec"), scope)
        then = scope[name]
    then()


async def handle(then):
    await asyncio.sleep(0)
    then()


async def serve(then, name):
    idle = asyncio.create_task(asyncio.sleep(100))
    if not name:
        # To ask the task itself would turn its number into a string.
        print(json.dumps(["next task", f"Task-{int(idle.get_name()[5:]) + 1}"]), flush=True)
    await asyncio.create_task(handle(then), name=name)
    await idle


def start(name, target, *arguments):
    thread = threading.Thread(target=target, args=arguments, name=name, daemon=True)
    if name == "with-dict":
        vars(thread)[1] = "a key that is no string"
    thread.start()
    os.read(arrivals, 1)


def mixed():
    start("wörker-计", with_names, rest)
    start("with-dict", Shop, rest)
    start("named-task", asyncio.run, serve(rest, "tâche"))
    start("numbered-task", asyncio.run, serve(rest, None))
    Shop(lambda: with_names(finish))


def deep(levels=20):
    return list(map(deep, [levels - 1])) if levels else finish()


def very_deep():
    deep(300)


def many():
    for number in range(200):
        start(f"worker-{number}", Shop, rest)
    finish()


def at_exit():
    atexit.register(finish)


def finalising():
    class Last:
        def __del__(self, crash=holding.native_crash):
            crash()

    sys.last = Last()


def subinterpreter():
    import _testcapi
    _testcapi.run_in_subinterp(
        f"import os, signal\ndef inner():\n    os.kill(os.getpid(), {record(11)})\ninner()")


def damaged():
    """Zeroes the type of the name of a function that is on the stack."""
    def victim():
        code = victim.__code__
        name = getattr(code, "co_qualname", code.co_name)
        ctypes.memset(id(name) + object.__basicsize__ - 8, 0, 8)
        crash()

    crash = holding.native_crash
    victim()


globals()[sys.argv[2]]()
