"""Thousands of addresses in real programs get the same answers from us and from llvm-symbolizer.

The addresses are drawn from the functions with a fixed seed, and go through `inquest show` as the
frames of one report. Every difference must be of a kind that is explained below. One more kind
is possible, and these programs do not show it: for an address that .debug_aranges misses, we ask
only the units that are absent from that index. Run with -rP to see the figures.
"""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest

from harness import Report, elf, output_of

SAMPLES = 5000


def functions_of(path):
    """The start, size and name of each."""
    listing = output_of(["nm", "--portability", "--defined-only", path])
    rows = [line.split() for line in listing.splitlines()]
    return sorted((int(row[2], 16), int(row[3], 16), row[0].partition("@")[0])
                  for row in rows if len(row) == 4 and row[1] in "tTwWi")


def sample(functions):
    """The root of the size as a weight keeps a few huge functions from taking most."""
    chance = random.Random(1)
    drawn = chance.choices(functions, [size ** 0.5 for _, size, _ in functions], k=SAMPLES)
    return sorted({start + chance.randrange(size) for start, size, _ in drawn})


def ask_inquest(inquest, path, addresses, folder):
    """For each address its calls, innermost first, as (linkage name, (file, line, column))."""
    frames = [{"address": hex(address), "kind": "pc", "image": 0, "offset": hex(address)}
              for address in addresses]
    report = {"inquest": "0", "schema": 1, "kind": "dump", "threads": [{"frames": frames}],
              "signal": {"number": 3, "name": "SIGQUIT", "code": "SI_USER"}, "process": {"pid": 1},
              "images": [{"path": str(path), "build_id": elf.build_id(path)}]}
    (folder / "report").write_text(json.dumps(report))
    shown = Report.only_one_in(output_of(
        [inquest.command, "show", "--format=json", "--demangle=no", folder / "report"]))
    assert not shown.notes
    chains = {address: [] for address in addresses}
    for frame in shown.threads[0].frames:
        place = (frame.file, frame.line, frame.column or 0) if frame.line else None
        chains[int(frame.offset, 16)].append((frame.function, place))
    return list(chains.values())


def llvm_call(call):
    # Line 0 marks code of no one line. llvm still names a file, the previous row's; we do not.
    if not call["Line"]:
        return call["FunctionName"], None
    # llvm 14 puts a relative compilation directory twice before the files of DWARF 5.
    file = re.sub(r"^(\..*)/\1/", r"\1/", call["FileName"])
    return call["FunctionName"], (file, call["Line"], call["Column"])


def ask_llvm(path, addresses, folder):
    (folder / "addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
    with open(folder / "addresses") as lines:
        answers = output_of(["llvm-symbolizer", "--output-style=JSON", "--no-demangle", "-e", path],
                            stdin=lines)
    return [[llvm_call(call) for call in json.loads(answer)["Symbol"]]
            for answer in answers.splitlines()]


def with_symbols(path):
    build_id = elf.build_id(path)
    separate = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    return separate if separate.exists() else path


def stem(name):
    """Less its version, and what a compiler adds to a piece or a copy of a function."""
    return re.sub(r"(@|\.(cold|part|isra|constprop|llvm|localalias)\b).*", "", name or "")


def compare_names(ours, theirs, starts):
    """`starts` maps each symbol's stem to the addresses at which one begins."""
    ours, theirs = stem(ours), stem(theirs)
    if ours == theirs:
        return "same"
    # Of one function's names, we pick the public one: malloc for __GI___libc_malloc. The variants
    # of a C++ constructor or destructor, which demangle alike, often share their code too.
    if starts.get(ours, set()) & starts.get(theirs, set()):
        return "alias"
    return "unexplained"


@pytest.fixture
def program(request, compiler):
    if request.param == "rust":
        return compiler.build("ledger.rs")
    if request.param == "python":
        return Path("/usr/bin/python3-dbg").resolve()
    libc = Path(output_of(["gcc", "-print-file-name=libc.so.6"]).strip()).resolve()
    return libc if request.param == "libc" else (libc.parent / "debug/libstdc++.so.6").resolve()


@pytest.mark.parametrize("program", ["python", "libc", "libstdc++", "rust"], indirect=True)
def test_places_and_names_agree(inquest, program, tmp_path):
    functions = functions_of(with_symbols(program))
    addresses = sample(functions)
    starts = {}
    for start, _, name in functions:
        starts.setdefault(stem(name), set()).add(start)

    names, differences = Counter(), []
    our_chains = ask_inquest(inquest, program, addresses, tmp_path)
    their_chains = ask_llvm(with_symbols(program), addresses, tmp_path)
    for address, ours, theirs in zip(addresses, our_chains, their_chains, strict=True):
        same_places = [place for _, place in ours] == [place for _, place in theirs]
        verdicts = [compare_names(our, their, starts) for (our, _), (their, _) in zip(ours, theirs)]
        names.update(verdicts)
        if not same_places or "unexplained" in verdicts:
            differences.append(f"{address:#x}\n  ours {ours}\n  llvm {theirs}")

    with_line = sum(bool(chain[0][1]) for chain in our_chains)
    inlined = sum(len(chain) > 1 for chain in our_chains)
    print(f"{len(addresses)} addresses, {with_line} with a line, {inlined} inlined; "
          f"names {dict(names)}")
    assert not differences, "\n".join([f"{len(differences)} differ", *differences[:8]])
    # Or two tools that found no debug information would agree.
    assert with_line > len(addresses) / 2 and inlined > 0
