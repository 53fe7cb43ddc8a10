"""A JSON report, as dictionaries whose keys are also attributes. What is left out is None."""

import json

from . import schema
from .programs import ROOT

REPORT_START = '{"inquest":'


class Record(dict):
    def __getattr__(self, key):
        if key.startswith("_"):
            raise AttributeError(key)
        return self.get(key)


class Frame(Record):
    @property
    def place(self):
        """Compares equal to marker(NAME) if the frame is on that line."""
        return (ROOT / self.file).resolve() if self.file else None, self.line

    @property
    def value_of(self):
        """{name: value} of its variables, with None for what is optimised out."""
        return {variable.name: variable.value for variable in self.variables or []}


class Thread(Record):
    @property
    def frames(self):
        return [Frame(frame) for frame in self.get("frames", [])]

    @property
    def functions(self):
        return [frame.function for frame in self.frames]

    def frame(self, function):
        """The innermost frame of that function."""
        assert function in self.functions
        return self.frames[self.functions.index(function)]

    def passes_through(self, *functions):
        """Whether the stack has these functions in this order, innermost first."""
        remaining = iter(self.functions)
        return all(function in remaining for function in functions)


class Report(Record):
    @classmethod
    def all_in(cls, text):
        lines = [line for line in text.split("\n") if line.startswith(REPORT_START)]
        # Encoding fails on bytes that were not valid UTF-8.
        reports = [cls(json.loads(line.encode(), object_hook=Record)) for line in lines]
        for report in reports:
            schema.check(report)
        return reports

    @classmethod
    def only_one_in(cls, text):
        reports = cls.all_in(text)
        assert len(reports) == 1, text[:4000]
        return reports[0]

    @property
    def threads(self):
        return [Thread(thread) for thread in self.get("threads", [])]

    @property
    def crashed(self):
        assert self.threads[0].crashed
        return self.threads[0]

    def threads_in(self, function):
        return [thread for thread in self.threads if function in thread.functions]

    def image_of(self, frame):
        return self.images[frame.image]

    def notes_with(self, code):
        """The texts of the notes that have this code."""
        return [note.text for note in self.notes or [] if note.code == code]
