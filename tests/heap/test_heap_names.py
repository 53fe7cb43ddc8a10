"""The globals of a stripped program are named from its debug file."""

import shutil
from signal import SIGSEGV

from harness import output_of, run

SOURCE = """
#include <stdlib.h>
void *volatile ledger;
int main(void) { ledger = malloc(100000); return *(volatile int *)0; }
"""


def test_a_root_is_named_from_debug_dir(inquest, tmp_path):
    (tmp_path / "ledger.c").write_text(SOURCE)
    (tmp_path / "builds").mkdir()
    output_of(["gcc", "-g", "-o", "service", "ledger.c"], cwd=tmp_path)
    shutil.copy(tmp_path / "service", tmp_path / "builds")
    output_of(["strip", "service"], cwd=tmp_path)

    def root(**options):
        argv = inquest.wrap("./service", format="json", heap="yes", **options)
        return run(argv, cwd=tmp_path).died_of(SIGSEGV).heap.summary.retainers[0].path[0].root
    assert (root(), root(debug_dir="builds")) == ("service", "ledger")
