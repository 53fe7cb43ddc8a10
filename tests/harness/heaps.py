"""What programs/heaps.c says that it has allocated."""

from collections import defaultdict, namedtuple

Block = namedtuple("Block", "address size")


class Blocks(defaultdict):
    """blocks["live"] is the set of that name, and blocks.parent the only one."""

    def __init__(self, output):
        super().__init__(set)
        for words in map(str.split, output.splitlines()):
            if len(words) == 3:
                self[words[0]].add(Block(int(words[1], 16), int(words[2])))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        [block] = self[name]
        return block


def block_of(record):
    return Block(int(record.address, 16), record.size)
