"""End a stream of text at a stop string, with no part of that string let out."""

from dataclasses import dataclass

from nextword.errors import NextwordError
from nextword.text.tokenizer import Decoder


@dataclass(frozen=True, slots=True)
class StopFilter:
    """A decoder whose text ends where the earliest of `stops` begins."""

    decoder: Decoder
    stops: tuple[str, ...]
    held: str = ""  # the end of the text so far, where that is the beginning of a stop string
    stopped: bool = False

    def __post_init__(self) -> None:
        if "" in self.stops:
            raise NextwordError("A stop string is empty, so it would match at once. Give it text or leave it out.")

    def push(self, token: int) -> tuple[StopFilter, str]:
        if self.stopped:
            return self, ""
        decoder, text = self.decoder.push(token)
        text = self.held + text
        if (match := self._earliest_match(text)) is not None:
            return StopFilter(decoder, self.stops, stopped=True), text[:match]
        certain = self._earliest_partial_match(text)
        return StopFilter(decoder, self.stops, text[certain:]), text[:certain]

    def flush(self) -> str:
        if self.stopped:
            return ""
        text = self.held + self.decoder.flush()
        return text[: self._earliest_match(text)]

    def _earliest_match(self, text: str) -> int | None:
        return min((text.index(stop) for stop in self.stops if stop in text), default=None)

    def _earliest_partial_match(self, text: str) -> int:
        earliest = len(text)
        for stop in self.stops:
            start = text.find(stop[0], 0, earliest)
            while start >= 0 and not stop.startswith(text[start:]):
                start = text.find(stop[0], start + 1, earliest)
            if start >= 0:
                earliest = start
        return earliest
