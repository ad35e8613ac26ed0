import errno
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import nextword
from nextword import store
from nextword.backends.cpu import isa, library, loading
from tests.damage import damaged_bytes, damaged_json, room_for, survive
from tests.tiny import save_tiny_model

ENTRY = store.Entry("weights", "a model", "subject", "1")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    library.load_library(isa.chosen())  # compiled once for all tests
    monkeypatch.setenv("NEXTWORD_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


def contents():
    return {"floats": np.arange(100, dtype=np.float32), "bytes": np.arange(7, dtype=np.uint8)}


def as_lists(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def test_an_entry_is_built_once_and_its_arrays_start_on_cache_lines(folder):
    store.fetch(ENTRY, contents)
    found = store.fetch(ENTRY, lambda: pytest.fail("built again"))
    assert as_lists(found) == as_lists(contents())
    assert all(array.ctypes.data % 64 == 0 for array in found.values())


def test_a_new_version_replaces_the_old(folder):
    store.fetch(ENTRY, contents)
    newer = store.Entry("weights", "a model", "subject", "2")
    assert as_lists(store.fetch(newer, lambda: {"new": np.ones(1)})) == {"new": [1]}
    assert [(stored.kind, stored.label) for stored in store.listing()] == [("weights", "a model")]


def fetched(mapped):
    if mapped:
        return store.fetch_mapped(ENTRY, np.uint16, lambda: [np.arange(300), np.arange(5)]).tolist()
    return as_lists(store.fetch(ENTRY, contents))


@pytest.mark.parametrize("mapped", [False, True])
def test_a_damaged_entry_is_listed_and_never_used(folder, mapped):
    expected, whole = fetched(mapped), ENTRY.path.read_bytes()
    header, _, payload = whole.partition(b"\n")

    def attempt(chance):
        flipped = bytearray(whole)
        flipped[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        kinds = [flipped, damaged_bytes(chance, whole), damaged_json(chance, header) + b"\n" + payload]
        ENTRY.path.write_bytes(chance.choice(kinds))
        assert len(list(store.listing())) == 1
        assert fetched(mapped) == expected

    survive(attempt, 300, both=False)


def test_sizes_that_have_changed_places_are_never_used(folder):
    sizes = np.array([301, 45, 8])
    store.fetch(ENTRY, lambda: {"shape": sizes})
    ENTRY.path.write_bytes(ENTRY.path.read_bytes().replace(sizes.tobytes(), sizes[::-1].tobytes()))
    assert store.fetch(ENTRY, lambda: {"shape": sizes})["shape"].tolist() == [301, 45, 8]


@pytest.mark.parametrize("room", [0, 100, 600])
def test_a_full_disk_costs_only_time_unless_the_array_must_be_on_it(folder, capsys, room):
    with room_for(room):
        assert fetched(mapped=False) == as_lists(contents())
        with pytest.raises(nextword.NextwordError, match="NEXTWORD_CACHE"):
            fetched(mapped=True)
    assert "Could not keep" in capsys.readouterr().err
    assert list(store.listing()) == []


def test_a_file_is_not_mapped_until_it_has_its_name_as_windows_requires(folder, monkeypatch):
    mapped, memmap, replace = [], np.memmap, Path.replace

    def replace_unless_mapped(path, target):
        if str(path) in mapped:
            raise PermissionError(errno.EACCES, "The file is in use")
        return replace(path, target)

    monkeypatch.setattr(np, "memmap", lambda file, *rest: mapped.append(file.name) or memmap(file, *rest))
    monkeypatch.setattr(Path, "replace", replace_unless_mapped)
    assert fetched(mapped=True) == [*range(300), *range(5)]
    assert [stored.label for stored in store.listing()] == ["a model"]


def test_clearing_removes_only_what_is_ours(folder):
    store.fetch(ENTRY, contents)
    (folder / "notes.nextword").write_text("mine")
    assert [stored.label for stored in store.clear()] == ["a model"]
    assert list(store.listing()) == []
    assert (folder / "notes.nextword").read_text() == "mine"


def test_a_folder_that_cannot_be_written_costs_only_time(folder, capsys):
    folder.write_text("a file in its place")
    assert as_lists(store.fetch(ENTRY, contents)) == as_lists(contents())
    assert "NEXTWORD_CACHE" in capsys.readouterr().err


def test_a_read_only_home_is_named_as_the_cause(folder, monkeypatch, capsys):
    monkeypatch.setattr(Path, "mkdir", Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))
    assert (fetched(mapped=False), fetched(mapped=True)) == (as_lists(contents()), [*range(300), *range(5)])
    assert capsys.readouterr().err.count("(Read-only file system). Set NEXTWORD_CACHE") == 2
    assert store.clear() == []


def test_changed_weights_are_packed_again(folder, tmp_path):
    for seed in 0, 1:
        oracle = save_tiny_model(tmp_path / "model", "gpt2", seed=seed)
        expected = oracle(oracle.dummy_inputs["input_ids"][:1]).logits[0].detach().numpy()
        found = nextword.load(tmp_path / "model").logits(oracle.dummy_inputs["input_ids"][0].tolist())
        assert np.abs(found - expected).max() < 0.1
    assert len(list(store.listing())) == 1


def test_changed_code_packs_again(folder, tmp_path, monkeypatch, capsys):
    save_tiny_model(tmp_path / "model", "gpt2")
    packed = []
    for version in "one", "one", "two":
        monkeypatch.setattr(loading, "code_version", lambda version=version: version)
        nextword.load(tmp_path / "model")
        packed.append("Packing" in capsys.readouterr().err)
    assert packed == [True, False, True]


def test_kernels_for_another_cpu_are_not_reused(folder, monkeypatch):
    monkeypatch.setattr(library, "_compile", compiling := Mock(side_effect=lambda _: {"object": np.zeros(8)}))
    monkeypatch.setattr(library.llvm, "create_mcjit_compiler", Mock(side_effect=StopIteration))  # so none need be real
    counts = []
    for features in "+aes", "+aes", "-aes":
        monkeypatch.setattr(isa, "target", Mock(return_value=("generic", features)))
        with pytest.raises(StopIteration):
            library.Library(isa.chosen())
        counts.append(compiling.call_count)
    assert counts == [1, 1, 2]


def test_programs_that_start_together_build_once_and_agree(folder, tmp_path):
    save_tiny_model(tmp_path / "model", "llama")
    program = "import nextword, sys; print(nextword.load(sys.argv[1]).generate('I like', seed=1).tokens)"
    command = [sys.executable, "-c", program, str(tmp_path / "model")]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(4)]
    outputs, messages = zip(*(run.communicate() for run in runs), strict=True)
    assert [run.returncode for run in runs] == [0] * 4
    assert len(set(outputs)) == 1
    assert ["".join(messages).count(word) for word in ("Compiling", "Packing")] == [1, 1]
