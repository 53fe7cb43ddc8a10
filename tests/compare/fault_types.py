"""The types that generated faults go through, and what every generated program starts with.

All types have the same kinds of members, each in an order of its own, so that an offset means
something else in each. In a declaration or an access, `@` is the type's initial. `T` and `U` are
types that the seed picks, and `SELF` is the type itself.
"""

import re
from typing import NamedTuple

TYPES = ["account", "bank", "coupon", "depot"]

MEMBERS = [
    "SELF *@next;", "T *@peer;", "T *@owner;", "T *@kids[4];", "T **@table;",
    "struct { long @pad; T *@link; int @depth; } @inner;",
    "struct { int @mark; T *@hidden; };",
    "union { long @number; U *@other; T *@object; } @either;",
    "struct { long @key; T *@item; long @hits; } @slots[3];",
    "int @count;", "long @total;", "char @letter;", "unsigned short @port;", "double @rate;",
    "unsigned @ready : 1, @level : 5, : 10, @kind : 8;", "int @scores[5];", "short @grid[3][4];",
    "union { int @whole; float @real; };", "char *@name;", "long *@values;",
    "long (*@callback)(long);", "const struct operations *@ops;",
]
CXX_MEMBERS = ["std::unique_ptr<T> @unique;", "std::shared_ptr<T> @shared;",
               "std::vector<T *> @list;", "shape *@shape;"]
CXX_BASES = {"first": "long @id; T *@parent;", "second": "int @age; T *@sibling;"}


class Link(NamedTuple):
    """A way from an object to a pointer to another."""
    access: str
    array: str = ""  # the member that points to the array that holds the pointer


LINKS = [Link("@next"), Link("@peer"), Link("@owner"), Link("@peer"), Link("@owner"),
         Link("@kids[2]"), Link("@kids[i]"), Link("@inner.@link"), Link("@hidden"),
         Link("@either.@object"), Link("@slots[i].@item"), Link("@slots[1].@item"),
         Link("@table[i]", "@table"), Link("@table[3]", "@table")]
CXX_LINKS = [Link("@parent"), Link("@sibling"), Link("@unique"), Link("@shared"),
             Link("@list[i]", "@list")]

NUMBERS = ["@count", "@total", "@letter", "@port", "@rate", "@count", "@total", "@inner.@depth",
           "@mark", "@either.@number", "@whole", "@level", "@kind", "@scores[3]", "@scores[i]",
           "@grid[1][2]", "@grid[i][1]", "@slots[i].@hits", "@slots[2].@key"]
CXX_NUMBERS = ["@id", "@age"]

PRELUDE = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct operations { long (*open)(long); long (*close)(long); };
static volatile long kept;
static char buffer[64] = "text";

static long keep_it(long value) { return kept = value; }
static void *put_it(const void *place, void *value)
{
    memcpy((void *)place, &value, sizeof value);
    return value;
}
/* No compiler sees through these, even at link time. */
static long (*volatile keep)(long) = keep_it;
static void *(*volatile put)(const void *, void *) = put_it;
static void *volatile passed;
#define PASS(value) put((void *)&passed, value)
#define FRESH calloc(4, 1024)
"""
CXX_PRELUDE = """
#include <memory>
#include <vector>

struct shape { virtual long area(long) = 0; virtual long sides(long) = 0; long color; };
template <int N> struct polygon : shape {
    long area(long side) { return keep(side * N); }
    long sides(long) { return keep(N); }
};
"""


def named(text, owner):
    return text.replace("@", owner[0] + "_")


class Types:
    def __init__(self, chance, is_cxx):
        self.is_cxx = is_cxx
        self.links = LINKS + CXX_LINKS * is_cxx
        self.numbers = NUMBERS + CXX_NUMBERS * is_cxx
        self.targets = {}
        self.methods = {name: [] for name in TYPES}
        members = MEMBERS + CXX_MEMBERS * is_cxx
        self.members = {name: [self.declare(member, name, chance)
                               for member in chance.sample(members, len(members))]
                        for name in TYPES}
        self.bases = {name: {f"{name}_{base}": self.declare(members, name, chance)
                             for base, members in CXX_BASES.items() if is_cxx} for name in TYPES}

    def declare(self, member, owner, chance):
        target, other = chance.sample(TYPES, 2)
        for word in re.findall(r"@\w+", member):
            self.targets[owner, word] = owner if "SELF" in member else target
        types = {"T": target, "U": other, "SELF": owner}
        return named(re.sub(r"\b(T|U|SELF)\b", lambda m: f"struct {types[m[0]]}", member), owner)

    def target(self, owner, link):
        return self.targets[owner, re.match(r"@\w+", link.access)[0]]

    def source(self):
        lines = [PRELUDE, CXX_PRELUDE * self.is_cxx, *(f"struct {name};" for name in TYPES)]
        for name in TYPES:
            bases = self.bases[name]
            lines += [f"struct {base} {{ {members} }};" for base, members in bases.items()]
            lines += [f"struct {name} {': ' * self.is_cxx}{', '.join(bases)} {{",
                      *(f"    {line}" for line in self.members[name] + self.methods[name]), "};"]
        # clang describes a class only where it is constructed.
        made = "".join(f"PASS(new {name}); " for name in [*TYPES, "polygon<3>", "polygon<4>"])
        lines += [f"__attribute__((used)) void construct() {{ {made}}}"] * self.is_cxx
        return "\n".join(lines)
