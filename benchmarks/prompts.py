"""Fresh prompts from a book."""

from pathlib import Path

from tokenizers import Tokenizer


class Prompts:
    """One passage after another. No two share their first `opening` tokens, so no cached prefix that long helps."""

    def __init__(self, book: Path, tokenizer: Path, opening: int = 1) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_truncation()
        self._words = book.read_text(encoding="utf-8-sig", errors="replace").split()
        self._place = len(self._words) // 20  # past the front matter
        self._opening, self._used = opening, set()

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def take(self, length: int) -> str:
        """A passage of exactly `length` tokens."""
        for start in range(self._place, self._place + len(self._words)):
            opening = tuple(self.encode(self._passage(start, self._opening)))
            if opening not in self._used and len(self.encode(text := self._passage(start, length))) == length:
                self._used.add(opening)
                self._place = start + text.count(" ")
                return text
        raise SystemExit("The text has run out of fresh prompts. Use a longer --text, or fewer --rounds.")

    def _passage(self, start: int, length: int) -> str:
        """A word is at least one token, so as many words as tokens are enough. The book's end joins its start."""
        text = "".join(" " + self._words[at % len(self._words)] for at in range(start, start + length))
        _, end = self._tokenizer.encode(text, add_special_tokens=False).offsets[:length][-1]
        return text[:end]
