"""Threads whose native frames are all alike, one of them deep in a recursion."""
import sys
import threading

never = threading.Lock()
never.acquire()


def pack():
    never.acquire()


def ship():
    never.acquire()


def descend(depth):
    return descend(depth - 1) if depth else never.acquire()


sys.setrecursionlimit(10000)
for name, target in ("packer-1", pack), ("shipper", ship), ("packer-2", pack):
    threading.Thread(name=name, target=target, daemon=True).start()
threading.Thread(name="diver", target=descend, args=[3000], daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
