"""bugs.py CALLER HOW LIBRARY"""
import ctypes
import os
import sys

caller, how, library = sys.argv[1:]
call, *arguments = {"pointer": (ctypes.string_at, 0), "abort": (os.abort,),
                    "library": (ctypes.CDLL(library).store,)}[how]


def checkout():
    call(*arguments)


def refund():
    call(*arguments)


globals()[caller]()
