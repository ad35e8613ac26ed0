"""Join GPT-1's words as a writer would. Its tokens do not record spaces, so these rules choose them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_NO_SPACE_BEFORE = re.compile(r"[-/.,;:!?%)\]}»]+|'(?:s|m|d|ll|re|ve)|n'?t")
_NO_SPACE_AFTER = re.compile(r"[-/(\[{«$£€#¿¡]+")
_NO_SPACE_BETWEEN = {("gon", "na"), ("got", "ta"), ("c'm", "on"), ("y'", "all"), (",", "000")}
_PAIRED = ('"', "'", "_")
# After a word like this, a lone ' is more likely an apostrophe (the boys' toys, darlin') than an opening quote.
_TAKES_APOSTROPHE = re.compile(r"(?!(?:as|has|his|is|says|this|was)$)\w*s|\w\w+in")


@dataclass(frozen=True, slots=True)
class ProseDecoder:
    """Writes a space before a word, never after it, so that no text has to be held back."""

    spell: Callable[[int], tuple[str, bool]]  # a token's text, and whether it ends a word
    last: str = "\n"
    inside_word: bool = False
    space_due: bool = False
    open_quotes: str = ""  # a line break closes them, as it does in a speech of several paragraphs

    def push(self, token: int) -> tuple[ProseDecoder, str]:
        text, ends_word = self.spell(token)
        if not text:
            return self, ""
        if text == "\n":
            return ProseDecoder(self.spell), text
        quotes, before, after = self.open_quotes, self.space_due, ends_word
        if ends_word and not self.inside_word:
            if text in _PAIRED and text in quotes:
                quotes, before = quotes[: quotes.index(text)], False
            elif text == "'" and _TAKES_APOSTROPHE.fullmatch(self.last):
                before = False
            elif text in _PAIRED:
                quotes, after = quotes + text, False
            else:
                before &= not (_NO_SPACE_BEFORE.fullmatch(text) or (self.last, text) in _NO_SPACE_BETWEEN)
                after = not _NO_SPACE_AFTER.fullmatch(text) or (self.last, text) == ("\n", "-")  # a list item
        return ProseDecoder(self.spell, text, not ends_word, after, quotes), " " + text if before else text

    def flush(self) -> str:
        return ""
