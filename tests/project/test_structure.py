"""The shape of the source: which way includes go, how large a folder gets, and who may know what.

Each check takes the root of a tree and returns its complaints, so it can be tried on a bad one.
"""

import graphlib
import os
import re
from pathlib import Path

import pytest

from harness import ROOT

LOOSE = "."  # the files that lie directly in a part
# From the bottom up. A file may include its own layer and those before it, and protocol/.
LAYERS = {
    "protocol": [{LOOSE}],
    "runtime-hook": [{"sys"}, {"state"}, {"threads"}, {"report"}, {"handoff"}, {"signals"},
                     {"interpose"}, {"api"}, {LOOSE}, {"recorder"}],
    "backtracer": [{"base"}, {"arch"}, {"target"}, {"unwind"}, {"snapshot"}, {"report"},
                   {"symbols"}, {"inspect"}, {"input", "output", "prompt"}, {LOOSE}, {"daemon"},
                   {"cli"}],
}
FOLDERS = [*LAYERS, ".ci", "docs", "packaging", "tests"]
FILES_MAX = 30
WIRE_HEADERS = {Path(f"protocol/{name}.h") for name in
                ("crash_context", "messages", "published", "api_records", "dump_request",
                 "allocations")}
JSON_LIBRARY = "json-c/"

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
LITERAL_OR_COMMENT = re.compile(r""" ("(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*') | /\*.*?\*/ | //[^\n]*
                                 """, re.DOTALL | re.VERBOSE)


def sources(root):
    """{path from the root: the text without its comments}"""
    return {path.relative_to(root): LITERAL_OR_COMMENT.sub(r"\1", path.read_text())
            for part in LAYERS for path in sorted((root / part).rglob("*.[ch]"))}


def includes(root):
    """{file: the files of the project that it includes, however it spells them}"""
    def find(path, name):
        places = (Path(os.path.normpath(place)) for place in (path.parent / name, name))
        return next((place for place in places if (root / place).is_file()), None)

    return {path: [found for name in INCLUDE.findall(text) if (found := find(path, name))]
            for path, text in sources(root).items()}


def layer_of(path):
    """Its place among the layers of its part, or None."""
    folder = path.parts[1] if len(path.parts) > 2 else LOOSE
    return next((index for index, layer in enumerate(LAYERS[path.parts[0]]) if folder in layer),
                None)


def may_include(path, header):
    if header.parts[0] != path.parts[0]:
        return header.parts[0] == "protocol"
    return layer_of(header) is not None and layer_of(header) <= layer_of(path)


def wrong_way_includes(root):
    complaints = set()
    for path, headers in includes(root).items():
        if layer_of(path) is None:
            complaints.add(f"{path.parent} is in no layer")
        else:
            complaints |= {f"{path} includes {header}" for header in headers
                           if not may_include(path, header)}
    return sorted(complaints)


def circles(root):
    uses = {}
    for path, headers in includes(root).items():
        uses.setdefault(path.parent, set()).update({h.parent for h in headers} - {path.parent})
    complaints = []
    while True:
        try:
            graphlib.TopologicalSorter({user: sorted(uses[user]) for user in uses}).prepare()
            return complaints
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            complaints.append(" -> ".join(map(str, circle)))
            uses[circle[0]].remove(circle[1])  # to find the next


def crowded_folders(root):
    folders = [root, *(path for name in FOLDERS for path in (root / name).glob("**/"))]
    counts = {folder: sum(path.is_file() for path in folder.iterdir())
              for folder in folders if folder.name != "__pycache__"}
    return [f"{folder.relative_to(root)} has {count} files"
            for folder, count in counts.items() if count > FILES_MAX]


def is_above_the_targets(path):
    return path.is_relative_to("backtracer") and not path.is_relative_to("backtracer/target")


def wire_includes(root):
    graph = includes(root)
    leads_to_wire = set(WIRE_HEADERS)
    while more := {path for path, headers in graph.items()
                   if leads_to_wire.intersection(headers)} - leads_to_wire:
        leads_to_wire |= more
    # A header of ours that passes it on is named once, and not again for each of its users.
    return [f"{path} includes {header}" for path in graph if is_above_the_targets(path)
            for header in graph[path]
            if header in leads_to_wire and not is_above_the_targets(header)]


def mentions_above_the_targets(root, pattern):
    return [f"{path} has {found[0]}" for path, text in sources(root).items()
            if is_above_the_targets(path)
            and (found := re.search(pattern, INCLUDE.sub("", text)))]


def wire_names(root):
    return mentions_above_the_targets(root, r"\b(wire|WIRE)_\w+")


def proc_paths(root):
    return mentions_above_the_targets(root, r'/proc/(?!self\b)[^\s"]*')


def json_library_includes(root):
    return [f"{path} includes {name}" for path, text in sources(root).items()
            if not path.is_relative_to("backtracer/base/json")
            for name in INCLUDE.findall(text) if name.startswith(JSON_LIBRARY)]


CHECKS = [wrong_way_includes, circles, crowded_folders, wire_includes, wire_names, proc_paths,
          json_library_includes]


@pytest.mark.parametrize("check", CHECKS)
def test_the_project(check):
    complaints = check(ROOT)
    assert not complaints, "\n".join(complaints)


def test_the_json_library_is_the_one_in_use():
    assert any(name.startswith(JSON_LIBRARY)
               for text in sources(ROOT).values() for name in INCLUDE.findall(text))


# It breaks no rule, and comes close to each.
GOOD_TREE = {
    "protocol/messages.h": "struct wire_request;",
    "protocol/options.h": "",
    "runtime-hook/sys/sys.h": '#include "protocol/messages.h"',
    "runtime-hook/signals/crash.h": '#include "runtime-hook/sys/sys.h"',
    "backtracer/base/alloc.h": '#include "protocol/options.h"',
    "backtracer/base/json/json.h": '#include <json-c/json.h>\n#include "backtracer/base/alloc.h"',
    "backtracer/target/link.h": '#include "protocol/messages.h"\nWIRE_READ "/proc/%d/maps"',
    "backtracer/target/outer.h": '#include "backtracer/target/link.h"',
    "backtracer/target/proc/tasks.h": "",
    "backtracer/snapshot/threads.c": '#include "backtracer/target/proc/tasks.h"',
    "backtracer/input/in.h": '#include "backtracer/output/out.h"',
    "backtracer/output/out.h": '#include "backtracer/prompt/ask.h"',
    "backtracer/prompt/ask.h": '/* wire_thread, /proc/1 */ "/proc/self/exe"',
    **{f"docs/{number}.md": "" for number in range(FILES_MAX)},
}


def complaints_about(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return {check: complaints for check in CHECKS if (complaints := check(root))}


def test_a_good_tree(tmp_path):
    assert complaints_about(tmp_path, GOOD_TREE) == {}


@pytest.mark.parametrize("check, name, text", [
    (wrong_way_includes, "backtracer/base/x.c", '#include "backtracer/output/out.h"'),
    (wrong_way_includes, "backtracer/base/x.c", '#include "../output/out.h"'),
    (wrong_way_includes, "backtracer/unheard_of/x.c", ""),
    (wrong_way_includes, "runtime-hook/state/x.c", '#include "runtime-hook/signals/crash.h"'),
    (wrong_way_includes, "runtime-hook/api/x.c", '#include "backtracer/base/alloc.h"'),
    (wrong_way_includes, "protocol/x.c", '#include "backtracer/output/out.h"'),
    (circles, "backtracer/base/x.c", '#include "backtracer/base/json/json.h"'),
    (circles, "backtracer/prompt/x.c", '#include "backtracer/input/in.h"'),
    (crowded_folders, "docs/x.md", ""),
    (wire_includes, "backtracer/cli/x.c", '#include "protocol/messages.h"'),
    (wire_includes, "backtracer/cli/x.c", '#include "backtracer/target/outer.h"'),
    (wire_names, "backtracer/cli/x.c", "struct wire_thread *thread;"),
    (wire_names, "backtracer/cli/x.c", 'f("/*", WIRE_MAGIC, "*/");'),
    (proc_paths, "backtracer/cli/x.c", 'open("/proc/%d/maps");'),
    (json_library_includes, "backtracer/cli/x.c", "#include <json-c/json.h>"),
])
def test_one_bad_file(tmp_path, check, name, text):
    found = complaints_about(tmp_path, {**GOOD_TREE, name: text})
    assert list(found) == [check]
    assert str(Path(name).parent) in found[check][0]
