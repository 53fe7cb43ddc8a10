"""Reads the text of a value back into a tree, and compares that with gdb's.

A node is a dict with some of: `word`, as we print a number; `number` with the `names` of an enum,
or `real` with its `size`, as gdb has one; `address` and `target`; `text` or `c_string`, in hex;
`elements`, `length` and `is_cut`; `members`, as pairs; and `variant`. None is a missing value.
"""

import math
import re
import struct

MISSING = r"<optimised out>|<unreadable>"
ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r"}


def unescape(literal):
    def one(match):
        digits, point, letter = match.groups()
        if point:
            return int(point, 16).to_bytes(4, "big").decode("utf-32-be", "replace").encode()
        return bytes([int(digits, 16)]) if digits else ESCAPES.get(letter, letter)
    return re.sub(rb"\\(?:x(..)|u\{(\w+)\}|(.))", one, literal.encode())


class Parser:
    def __init__(self, text):
        self.rest = text

    def take(self, pattern):
        if match := re.match(pattern, self.rest):
            self.rest = self.rest[match.end():]
        return match

    def items(self, node, end):
        pairs = []
        while not self.take(re.escape(end)):
            if not self.rest:
                raise ValueError(f"no {end}")
            if self.take(r"\.\.\.(?=[]})])"):
                node["is_cut"] = True
                continue
            name = self.take(r"([\w$#.]+)(?: =|:) ")
            pairs.append((name and name[1], self.value()))
            self.take(", ")
        if end == ")":
            node["members"] = [(f"__{i}", value) for i, (_, value) in enumerate(pairs)]
        elif any(name for name, _ in pairs):
            node["members"] = pairs
        else:
            node["elements"] = [value for _, value in pairs]
        return node

    def pointer(self, node):
        if self.take(" -> "):
            node["target"] = self.value()
        elif self.take(f' (?="|{MISSING})'):
            node["string"] = self.value()
        elif symbol := self.take(r" <.*?>(?=$|, [\w$]+ = |, 0x|, \.\.\.|[]})]+(?:$|, | \())"):
            node["symbol"] = symbol[0]
        return node

    def bare_value(self):
        if self.take(f'<optimised out>(?= -> | "| (?:{MISSING}))'):
            return self.pointer({})
        if self.take(MISSING):
            return None
        if match := self.take(r"0x[0-9a-f]+\b(?![.p])"):
            return self.pointer({"address": int(match[0], 16)})
        if match := self.take(r'"((?:\\.|[^"\\])*)"(\.\.\.)?'):
            return {"text": unescape(match[1]).hex(), "is_cut": bool(match[2])}
        if match := self.take(r"(-?\d+ )?'((?:\\.|[^'\\])+)'"):
            return {"word": match[1] or str(ord(unescape(match[2]).decode()))}
        if match := self.take(r"((?:\w+|\{\w+#\d+\})?) ?([\[{(])(?!length|use count|expired)"):
            return self.items({"variant": match[1]}, {"[": "]", "{": "}", "(": ")"}[match[2]])
        if match := self.take(r"\{\w+#\d+\}|<invalid>|[-+.\w]+(?:(?: \|| \+)? [-+.\w]+)*"):
            return {"word": match[0]}
        raise ValueError(f"what is {self.rest}")

    def value(self):
        node = self.bare_value()
        if match := self.take(r" \(length (\d+)\)"):
            node = {**(node or {}), "length": int(match[1])}
        self.take(r"( \((use count \d+|expired|length unknown)\))+")
        return node


def parse(text):
    parser = Parser(text)
    node = parser.value()
    if parser.rest:
        raise ValueError(f"what is {parser.rest}")
    return node


def same_number(word, theirs):
    if "real" in theirs:
        form = "f" if theirs["size"] == 4 else "d"
        ours, wanted = float(word), float(theirs["real"])
        return (math.isnan(ours) and math.isnan(wanted) or
                struct.pack(form, ours) == struct.pack(form, wanted))
    names = {"true": 1, "false": 0, **theirs.get("names", {})}
    try:
        return sum(names[part] if part in names else int(part)
                   for part in word.split(" | ")) == theirs["number"]
    except ValueError:
        return False


def same_text(ours, theirs):
    return theirs.startswith(ours["text"]) if ours["is_cut"] else ours["text"] == theirs


def only_member(node):
    """We print a library's wrapper as what it wraps."""
    held = [value for _, value in node.get("members", []) if value not in ({}, {"members": []})]
    return held[0] if len(held) == 1 else None


def verdicts(ours, theirs):
    """Yields whether they agree, for each part that both have."""
    if not ours or not theirs:
        return
    if "variant" in theirs:
        yield (ours.get("variant") or ours.get("word")) in (theirs["variant"], "...")
    elif (ours.get("variant") or ours.get("word")) in dict(theirs.get("members", [])):
        return  # of an enum in pieces, gdb lists every variant and picks none
    elif ours.get("word") == "<invalid>":
        yield "text" not in theirs
        return
    if "word" in ours and ("number" in theirs or "real" in theirs):
        if ours["word"] != "...":
            yield same_number(ours["word"].strip(), theirs)
    elif "members" not in theirs and ({"address", "target"} & {*ours} & {*theirs}):
        if "address" in ours and "address" in theirs:
            yield ours["address"] == theirs["address"]
        if "c_string" in theirs and "text" in (ours.get("string") or {}):
            yield same_text(ours["string"], theirs["c_string"])
        yield from verdicts(ours.get("target"), theirs.get("target"))
    elif "text" in ours and "text" in theirs:
        yield same_text(ours, theirs["text"])
    elif "text" in ours and all(each and "number" in each for each in theirs.get("elements", [0])):
        start = bytes(each["number"] % 256 for each in theirs["elements"]).partition(b"\0")[0].hex()
        yield ours["text"].startswith(start)
    elif "elements" in ours and "elements" in theirs:
        if not ours.get("is_cut"):
            yield len(ours["elements"]) == len(theirs["elements"])
        for pair in zip(ours["elements"], theirs["elements"]):
            yield from verdicts(*pair)
    elif {name for name, _ in ours.get("members", [])} & dict(theirs.get("members", [])).keys():
        names = [name for name, _ in theirs["members"]]
        for name, value in ours["members"]:
            if names.count(name) == 1:
                yield from verdicts(value, dict(theirs["members"])[name])
    elif "variant" not in theirs:
        yield from verdicts(ours, only_member(theirs))
    if "length" in ours and "length" in theirs:
        yield ours["length"] == theirs["length"]
