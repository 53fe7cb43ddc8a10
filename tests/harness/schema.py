"""Holds reports to docs/report.schema.json, more strictly than it holds a reader."""

import json
from functools import cache

from .programs import ROOT

PUBLISHED = json.loads((ROOT / "docs/report.schema.json").read_text())
GRAPH_SAMPLE = 100


def closed(schema):
    """The same, but refusing fields and kinds that it does not list."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: closed(value) for key, value in schema.items()}
    if "properties" in schema:
        result.setdefault("additionalProperties", False)
    if "examples" in schema:
        result["enum"] = schema["examples"]
    return result


@cache
def strict_validator():
    import jsonschema  # slow to load, and some users of the harness parse no report
    return jsonschema.Draft7Validator(closed(PUBLISHED))


def distinct(items, key):
    return list({key(item): item for item in items}.values())


def outline(value):
    """Equal for threads that differ only in their ids, names, frames and register values."""
    if isinstance(value, dict):
        return tuple((key, outline(item)) for key, item in value.items())
    return type(value), bool(value)


def check(report):
    """The validator is slow. It sees each distinct frame, one thread of each outline, and of a
    heap's graph the start and one part of each outline."""
    threads = report.get("threads", [])
    frames = distinct((frame for thread in threads for frame in thread["frames"]), repr)
    samples = [{**thread, "frames": []} for thread in distinct(threads, outline)]
    if samples:
        samples[0]["frames"] = frames
    sampled = {**report, "threads": samples}
    if "heap" in report:
        sampled["heap"] = {
            name: part[:GRAPH_SAMPLE] + distinct(part, outline) if isinstance(part, list) else part
            for name, part in report["heap"].items()}
    strict_validator().validate(sampled)
