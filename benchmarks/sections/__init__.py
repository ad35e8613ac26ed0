"""The parts of the report. Each takes the default contest and the options, and yields Markdown and outcomes."""

from collections.abc import Iterator

from benchmarks.targets import Outcome

Section = Iterator[str | Outcome]
