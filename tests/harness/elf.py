"""What binutils say about an ELF file, as a second opinion."""

import re

from .process import output_of


def symbols(path, *flags, kinds=None):
    """Names, less their versions, with their values or None. `kinds` picks by nm's letters."""
    table = {}
    for line in output_of(["nm", "--portability", *flags, path]).splitlines():
        name, kind, *value = line.split()
        if kinds is None or kind in kinds:
            table[name.partition("@")[0]] = int(value[0], 16) if value else None
    return table


def build_id(path):
    return re.search(r"Build ID: (\w+)", output_of(["readelf", "--notes", path]))[1]
