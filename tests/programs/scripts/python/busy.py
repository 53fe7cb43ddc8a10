"""Threads that call, yield, await, raise and collect garbage until the input ends.

A line that may have another of these functions directly above it says which, after an arrow.
"""

import asyncio
import gc
import json
import os
import re
import sys
import threading


def leaf(number):
    return number * 3 % 7


def fibonacci(number):
    if number < 2:
        return leaf(number)  # -> leaf
    return fibonacci(number - 1) + fibonacci(number - 2)  # -> fibonacci


def numbers(count):
    for number in range(count):
        yield leaf(number)  # -> leaf


def relay(count):
    yield from numbers(count)  # -> numbers


def fail(number):
    raise ValueError(number)


def replace(match):
    return match[0].upper()


class Order:
    def __init__(self, number):
        self.number = leaf(number)  # -> leaf

    @property
    def price(self):
        return leaf(self.number)  # -> leaf


def encode(order):
    return order.price  # -> price


def compute():
    while True:
        fibonacci(8)  # -> fibonacci
        sorted(range(50), key=leaf)  # -> leaf
        sum(relay(50))  # -> relay
        for number in relay(20):  # -> relay
            try:
                fail(number)  # -> fail
            except ValueError:
                pass


def render(words=re.compile("[a-z]+"), encoder=json.JSONEncoder(default=encode)):
    while True:
        orders = list(map(Order, range(30)))  # -> __init__
        orders.append(Order(1))  # -> __init__
        encoder.encode(orders)
        words.sub(replace, "some words " * 10)  # -> replace
        gc.collect(0)


async def step():
    await asyncio.sleep(0)
    return fibonacci(4)  # -> fibonacci


async def request():
    return await step()  # -> step


async def serve():
    while True:
        await asyncio.gather(request(), request())  # -> request


for target, *arguments in [compute], [render], [asyncio.run, serve()]:
    threading.Thread(target=target, args=arguments, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
os._exit(0 if threading.active_count() == 4 else 1)
