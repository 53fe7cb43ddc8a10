"""The allocators that a program can be tracked on."""

from collections import namedtuple

import pytest


class Allocator(namedtuple("Allocator", "name library cc", defaults=(None, None))):
    def build(self, compiler, source, *flags):
        """Links it in. musl-gcc leaves out the index of the unwind tables unless it is asked."""
        linked = ["-Wl,--no-as-needed", f"-l:{self.library}"] if self.library else []
        return compiler.build(source, "-Wl,--eh-frame-hdr", *linked, *flags, cc=self.cc)

    @property
    def env(self):
        """Preloads it, also into `inquest run`, which a sanitized build of that refuses."""
        return {"LD_PRELOAD": self.library} if self.library else {}


GLIBC, MUSL = Allocator("glibc"), Allocator("musl", cc="musl-gcc")
REPLACEMENTS = [Allocator("jemalloc", "libjemalloc.so.2"),
                Allocator("tcmalloc", "libtcmalloc_minimal.so.4"),
                Allocator("mimalloc", "libmimalloc.so")]  # its major version differs by release


def each_of(*allocators):
    return pytest.mark.parametrize("allocator", allocators, ids=[it.name for it in allocators])


every_allocator = each_of(GLIBC, *REPLACEMENTS, MUSL)
