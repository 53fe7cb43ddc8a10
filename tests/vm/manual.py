"""What the documentation tells a user to write."""

import re

from harness import ROOT


def example(page, language):
    """The page's one block of code in that language."""
    [block] = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return block
