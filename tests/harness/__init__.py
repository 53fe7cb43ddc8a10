"""What the tests share.

Inquest makes command lines; run() and Process start them; an Outcome has the wait status, the
output and the Report. Compiler builds the programs in programs/, and marker() finds their lines.
"""

from .inquest import Inquest
from .process import Outcome, Process, output_of, run, wait_until
from .programs import PROGRAMS, ROOT, Compiler, marker
from .report import Report
from .sandbox import Sandbox

__all__ = [
    "PROGRAMS", "ROOT", "Compiler", "Inquest", "Outcome", "Process", "Report", "Sandbox",
    "marker", "output_of", "run", "wait_until",
]
