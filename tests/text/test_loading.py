import json
import shutil

import pytest
import tokenizers
import transformers

from nextword.checkpoint.source import Source
from nextword.errors import NextwordError
from nextword.text import load_tokenizer
from nextword.text.chat import load_chat_template
from nextword.text.loading import TOKENIZER_FILES
from tests.chatting import user
from tests.damage import damaged_bytes, damaged_json, survive
from tests.tiny import save_tiny_model

TEXT = "“Don't,” she said <|endoftext|> <unk>\n🙂 in 1984."


@pytest.fixture
def copy(folder_of, tmp_path):
    def copy(name, *files):
        for file in files:
            shutil.copyfile(folder_of(name) / file, tmp_path / file)
        return tmp_path

    return copy


@pytest.mark.parametrize(
    ("name", "size", "start"),
    [("gpt1", 40478, 40477), ("gpt2", 50257, 50256), ("smollm", 49152, 1), ("sentencepiece", 274, 1)],
)
def test_size_and_start_token(load, name, size, start):
    assert (load(name).size, load(name).start_token) == (size, start)


@pytest.mark.parametrize("name", ["gpt1", "gpt2"])
def test_size_is_past_the_highest_id_of_a_vocabulary_with_gaps(tmp_path, name):
    save_tiny_model(tmp_path, name)
    described = json.loads((tmp_path / "tokenizer.json").read_text(encoding="utf-8"))
    described["model"]["vocab"]["z</w>" if name == "gpt1" else "z"] = 1000
    (tmp_path / "tokenizer.json").write_text(json.dumps(described))
    tokenizer = load_tokenizer(tmp_path, name)
    assert (tokenizer.size, tokenizer.encode("z")) == (1001, [1000])
    assert tokenizer.decode([999, 1000, 1001]) == "z"


def test_the_start_token_is_none_until_a_file_names_it(copy):
    folder = copy("sentencepiece", "tokenizer.json")
    assert load_tokenizer(folder, "llama").start_token is None
    (folder / "special_tokens_map.json").write_text('{"bos_token": "<s>"}')
    assert load_tokenizer(folder, "llama").start_token == 1


@pytest.mark.parametrize("name", ["gpt1", "gpt2"])
def test_the_older_files_give_the_same_tokenizer(load, copy, name):
    old, new = load_tokenizer(copy(name, "vocab.json", "merges.txt"), name), load(name)
    assert (old.size, old.start_token) == (new.size, new.start_token)
    for special_tokens in (False, True):
        ids = new.encode(TEXT, special_tokens=special_tokens)
        assert old.encode(TEXT, special_tokens=special_tokens) == ids
        assert old.decode(ids) == new.decode(ids)


@pytest.mark.parametrize("name", ["gpt1", "gpt2"])
def test_a_task_token_stays_text_unless_the_caller_opts_in(load, copy, name):
    folder, size = copy(name, "vocab.json", "merges.txt"), load(name).size
    (folder / "added_tokens.json").write_text(json.dumps({"<end>": size + 1, "<start>": size}))
    (folder / "special_tokens_map.json").write_text('{"cls_token": "<start>", "additional_special_tokens": ["<end>"]}')
    tokenizer = load_tokenizer(folder, name)
    assert tokenizer.size == size + 2
    assert tokenizer.encode("<start>a<end>", special_tokens=True) == [size, *load(name).encode("a"), size + 1]
    assert tokenizer.encode("<start>a<end>") == load(name).encode("<start>a<end>")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("added_tokens.json", {"covid": 50257, "<mask>": 50258}),
        (
            "tokenizer_config.json",
            {"added_tokens_decoder": {"50257": {"content": "covid"}, "50258": {"content": "<mask>", "lstrip": True}}},
        ),
    ],
)
def test_a_word_that_was_added_to_the_older_files_is_one_token_as_in_transformers(copy, name, content):
    folder, text = copy("gpt2", "vocab.json", "merges.txt"), "a covid <mask> b"
    (folder / name).write_text(json.dumps(content))
    assert load_tokenizer(folder, "gpt2").encode(text) == transformers.GPT2Tokenizer.from_pretrained(folder).encode(
        text
    )


@pytest.mark.parametrize("more", [{}, {"added_tokens_decoder": {}}], ids=str)
def test_of_two_files_that_name_a_start_token_the_one_that_transformers_believes_wins(copy, more):
    folder = copy("sentencepiece", "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>"} | more))
    (folder / "special_tokens_map.json").write_text('{"bos_token": "</s>"}')
    expected = transformers.PreTrainedTokenizerFast.from_pretrained(folder).bos_token_id
    assert load_tokenizer(folder, "llama").start_token == expected


def test_the_older_files_follow_their_settings(copy):
    folder = copy("gpt2", "vocab.json", "merges.txt")
    (folder / "tokenizer_config.json").write_text('{"add_prefix_space": true, "add_bos_token": true}')
    assert load_tokenizer(folder, "gpt2").encode("like") == [50256, 588]


def test_a_model_may_use_the_tokenizer_of_another_family(load, folder_of):
    assert load_tokenizer(folder_of("gpt1"), "gpt2").encode(TEXT) == load("gpt1").encode(TEXT)
    assert load_tokenizer(folder_of("gpt2"), "gpt1").encode(TEXT) == load("gpt2").encode(TEXT)


def test_saved_truncation_and_padding_are_ignored(load, folder_of, tmp_path):
    saved = tokenizers.Tokenizer.from_file(str(folder_of("sentencepiece") / "tokenizer.json"))
    saved.enable_truncation(4)
    saved.enable_padding(length=200)
    saved.save(str(tmp_path / "tokenizer.json"))
    assert load_tokenizer(tmp_path, "llama").encode(TEXT) == load("sentencepiece").encode(TEXT)


@pytest.mark.parametrize(("family", "files"), [("gpt2", ["vocab.json"]), ("llama", ["vocab.json", "merges.txt"])])
def test_missing_files_are_named(copy, family, files):
    with pytest.raises(NextwordError, match=r"has no tokenizer\.json.*Copy it"):
        load_tokenizer(copy("gpt2", *files), family)


@pytest.mark.parametrize("damage", [b"", b'{"model": {"vo', b"[]", b"\xff\xfe\xfd"])
@pytest.mark.parametrize("file", ["tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"])
def test_a_damaged_file_is_refused_with_the_remedy(copy, file, damage):
    folder = copy("gpt2", "vocab.json", "merges.txt")
    (folder / file).write_bytes(damage)
    with pytest.raises(NextwordError, match=r"(damaged|JSON).* again"):
        load_tokenizer(folder, "gpt2")


@pytest.mark.parametrize("name", ["gpt1", "gpt2"])
def test_merges_cut_off_at_the_end_of_a_line_are_refused(copy, name):
    merges = copy(name, "vocab.json", "merges.txt") / "merges.txt"
    merges.write_bytes(b"".join(merges.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(NextwordError, match=r"damaged.*merges\.txt ends before"):
        load_tokenizer(merges.parent, name)


@pytest.mark.parametrize(
    ("name", "part", "changes"),
    [
        ("sentencepiece", "model", {"continuing_subword_prefix": "longer than a token"}),  # a panic on loading
        ("sentencepiece", "post_processor", {"special_tokens": {}}),  # a panic on encoding
        ("sentencepiece", "model", {"unk_token": "<absent>", "byte_fallback": False}),
        ("gpt1", "model", {"unk_token": "<absent>"}),
    ],
)
def test_a_fault_that_makes_the_library_panic_or_that_only_a_text_shows_gets_a_message(copy, name, part, changes):
    path = copy(name, "tokenizer.json") / "tokenizer.json"
    content = json.loads(path.read_bytes())
    path.write_text(json.dumps(content | {part: content[part] | changes}))
    for encode in lambda tokenizer: tokenizer.encode(TEXT), lambda tokenizer: tokenizer.encode_bare([TEXT]):
        with pytest.raises(NextwordError, match="is damaged"):
            encode(load_tokenizer(path.parent, "llama"))


@pytest.mark.parametrize("kind", ["sentencepiece", "metaspace", "gpt1", "gpt2", "gpt1 parts", "gpt2 parts"])
def test_damaged_files_give_tokens_or_a_message(copy, tmp_path, kind):
    family = kind[:4] if kind.startswith("gpt") else "llama"
    if family == "llama":
        copy(kind, "tokenizer.json")
    else:
        save_tiny_model(tmp_path, family)
    if kind.endswith("parts"):
        tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).model.save(str(tmp_path))
        (tmp_path / "tokenizer.json").unlink()
        (tmp_path / "added_tokens.json").write_text('{"<end>": 301}')
    settings = {
        "bos_token": {"content": "<|endoftext|>"},
        "add_bos_token": kind == "gpt2 parts",
        "added_tokens_decoder": {"302": {"content": "<s>", "special": True}},
        "additional_special_tokens": ["<end>"],
        "chat_template": [{"name": "default", "template": "{{ bos_token }}<s>{{ messages[0].content }}"}],
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    whole = {tmp_path / name: (tmp_path / name).read_bytes() for name in TOKENIZER_FILES if (tmp_path / name).exists()}

    def attempt(chance):
        for path, data in whole.items():
            path.write_bytes(data)
        path = chance.choice(list(whole))
        path.write_bytes((damaged_json if path.suffix == ".json" else damaged_bytes)(chance, whole[path]))
        tokenizer = load_tokenizer(tmp_path, family)
        ids = [*tokenizer.encode(TEXT, special_tokens=True), *tokenizer.encode_joined(TEXT, "a")[0]]
        ids += tokenizer.encode_bare([TEXT])[0]
        assert tokenizer.size < 1000
        assert isinstance(tokenizer.decode(ids), str)
        if template := load_chat_template(Source(tmp_path), tokenizer):
            template.encode([user(TEXT)])

    survive(attempt, 100)
