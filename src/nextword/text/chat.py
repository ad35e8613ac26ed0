"""Chat templates: from messages to the token ids that a model saw for such a conversation in training.

A template writes one string, in which its own <|im_end|> looks just like one that a user typed. So markers in the
messages are masked while it runs. Those in its output then get secret aliases, the masks come off, and a tokenizer
that knows the markers only by their aliases reads the rest as text.
"""

import re
import secrets
from collections.abc import Mapping, Sequence
from copy import deepcopy

from tokenizers import AddedToken

from nextword.checkpoint.source import Source
from nextword.checkpoint.tokenizer_files import named_tokens, read_chat_template, read_settings, tokenizer_faults
from nextword.errors import NextwordError
from nextword.text.subword import SubwordTokenizer
from nextword.text.tokenizer import Tokenizer, check_encodable, check_text
lazy from nextword.text.sandbox import sandbox

Message = Mapping[str, str]

ROLES = ("system", "user", "assistant")
MAX_MESSAGES = 10_000


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, str], tokenizer: SubwordTokenizer) -> None:
        self._source, self._variables = source, variables
        self._backend = deepcopy(tokenizer._backend)
        self._secret = f"\ue000{secrets.randbits(64)}\ue000"
        # Some models do not call their markers special. The template shows which added tokens are markers.
        markers = {
            token: added
            for token, added in self._backend.get_added_tokens_decoder().items()
            if added.special or (added.content.strip() and added.content in source)
        }
        self._aliases = {added.content: f"{self._secret}={token};" for token, added in markers.items()}
        self._backend.add_special_tokens(list(self._aliases))
        self._backend.encode_special_tokens = True  # the library's name for reading them as text
        self._backend.add_tokens([_renamed(added, self._aliases[added.content]) for added in markers.values()])
        self._ids = {self._backend.token_to_id(self._aliases[added.content]): token for token, added in markers.items()}
        self._marker = re.compile("|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))) or "(?!)")
        self._openings = {marker[:end] for marker in self._aliases for end in range(1, len(marker))}
        self._longest = max(map(len, self._aliases), default=0)

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """The conversation, and the opening of the assistant's next turn."""
        masked = [
            {key: text if key == "role" else self._masked(text) for key, text in message.items()}
            for message in _checked(messages)
        ]
        asked = {"messages": masked, "add_generation_prompt": True, "tools": None, "documents": None}
        text = sandbox.render(self._source, {**self._variables, **asked})
        text = self._marker.sub(lambda marker: self._aliases[marker[0]], text)
        text = re.sub(f"{self._secret}([0-9]{{7}});", lambda mask: chr(int(mask[1])), text)
        check_encodable(text)
        with tokenizer_faults():
            [encoding] = self._backend.encode_batch_fast([text])
        return [self._ids.get(token, token) for token in encoding.ids]

    def _masked(self, text: str) -> str:
        """Mask the first character of each marker, and of half a marker that the next message could complete."""
        places, end = set(), len(text.rstrip())
        found = self._marker.search(text)
        while found:
            places.add(found.start())
            found = self._marker.search(text, found.start() + 1)  # markers may overlap
        places.update(start for start in range(max(0, end - self._longest), end) if text[start:end] in self._openings)
        characters = list(text) if places else [text]
        for place in places:
            characters[place] = f"{self._secret}{ord(text[place]):07};"
        return "".join(characters)


def load_chat_template(source: Source, tokenizer: Tokenizer) -> ChatTemplate | None:
    if not isinstance(tokenizer, SubwordTokenizer) or (template := read_chat_template(source)) is None:
        return None
    return ChatTemplate(template, named_tokens(read_settings(source.folder)), tokenizer)


def _renamed(added: AddedToken, alias: str) -> AddedToken:
    """It swallows the same spaces as the marker that it stands for."""
    return AddedToken(
        alias, single_word=added.single_word, lstrip=added.lstrip, rstrip=added.rstrip, normalized=added.normalized
    )


def _checked(messages: Sequence[Message]) -> list[dict[str, str]]:
    if not isinstance(messages, list | tuple) or not 0 < len(messages) <= MAX_MESSAGES:
        raise NextwordError(f"messages must be a list of 1 to {MAX_MESSAGES:,} messages.")
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Mapping) or message.keys() - {"name"} != {"role", "content"}:
            raise NextwordError(f'Message {number} must be like {{"role": "user", "content": "Hello"}}.')
        if message["role"] not in ROLES or not isinstance(message["content"], str):
            raise NextwordError(f"Message {number} must have text as its content, and a role of {', '.join(ROLES)}.")
        if not isinstance(message.get("name", ""), str):
            raise NextwordError(f"Message {number} must have text as its name, or none.")
        check_text(message["content"] + message.get("name", ""))
    return [dict(message) for message in messages]
