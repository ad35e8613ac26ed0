import csv
from pathlib import Path

import openpyxl
import pytest

import nextword
from nextword.api.prediction_files import predict_file
from tests.tuned import save_tuned

ASK = "--labels", "like,cold", "--template", "{text} {label}"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return save_tuned(tmp_path_factory.mktemp("tuned"), "classify", ("=bad", "good"), text=("note",)).folder


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_each_text_gets_a_line(run):
    assert run("predict", "coffee", "I", "coffee", *ASK).out == "like\t0.875\tI\nlike\t0.880\tcoffee\n"
    [row] = run("predict", "coffee", "I like", "--choice", "cold", "--choice", "water", "--json").rows
    assert row == {"label": "cold", "probabilities": pytest.approx({"cold": 9 / 13, "water": 4 / 13})}


def test_a_typed_backslash_n_in_a_template_is_a_line_break(run):
    assert run("predict", "coffee", "I", *ASK[:3], r"{text}\n{label}").out == "like\t0.875\tI\n"


def test_csv_keeps_every_row_in_order_and_formulas_stay_text(run, classifier, tmp_path):
    texts = ["=1+1", "", "+tea", "-5", "@fox", 'a "b",\nc', "café", "=1+1", "-cmd", "007"]
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("=n", "other", "note"), *((n, "some more words", t) for n, t in enumerate(texts))])
    flags = "--file", tmp_path / "in.csv", "--precision", "full"
    outcome = run("predict", classifier, *flags, "--out", tmp_path / "out.csv")
    assert outcome.out == "" and "1 of 10 rows lack a text" in outcome.err
    header, *rows = read(tmp_path / "out.csv")
    assert header == ["'=n", "other", "note", "predicted_label", "probability_=bad", "probability_good"]
    assert [row[2] for row in rows] == ["'=1+1", "", "'+tea", "-5", "'@fox", *texts[5:7], "'=1+1", "'-cmd", "007"]
    assert rows[1][3:] == ["", "", ""]
    expected = nextword.load(classifier, precision="full").predict(list(filter(None, texts)))
    for row, found in zip(rows[:1] + rows[2:], expected, strict=True):
        assert row[3] == found.label.replace("=", "'=")
        assert float(row[5]) == pytest.approx(found.probabilities["good"], abs=1e-6)
    assert [bool(row) for row in run("predict", classifier, *flags, "--json").rows] == list(map(bool, texts))


def test_out_replaces_only_earlier_predictions(run, tmp_path):
    source, out, other = tmp_path / "in.csv", tmp_path / "out.csv", tmp_path / "other.csv"
    source.write_text("text\nI\n")
    other.write_text("precious")
    for _ in range(2):
        assert run("predict", "coffee", "--file", source, "--out", out, *ASK).status == 0
    for file, target in (source, source), (source, other), (out, out):
        before = target.read_text()
        assert "Choose another --out" in run("predict", "coffee", "--file", file, "--out", target, *ASK).refusal
        assert target.read_text() == before
    assert run("predict", "coffee", "--file", out, "--out", tmp_path / "again.csv", *ASK).status == 0
    assert read(tmp_path / "again.csv")[0][4] == "predicted_label_new"


def test_texts_and_choices_can_be_written_too(run, tmp_path):
    assert (
        run("predict", "coffee", "I like", "--choice=cold", "--choice=water", "--out", tmp_path / "o.csv").status == 0
    )
    assert read(tmp_path / "o.csv")[1] == ["I like", "cold | water", "cold", "0.692308"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no text"),
        (["I"], "is not tuned"),
        (["I", "--file=x.csv"], "cannot be used with --file"),
        (["--file=x.csv", "--pair=I"], "go with TEXT"),
        (["--file=absent.csv", *ASK], "does not exist"),
        (["I", *ASK, "--examples=absent.csv"], "does not exist"),
        (["I", *ASK, "--no-header"], "no file for --no-header"),
        (["I", *ASK, "--encoding=utf-8"], "no file for --encoding"),
        (["I", *ASK, "--seed=0"], "no examples for --seed"),
        (["I", *ASK, "--out=x.xlsx"], "--out must name a file that ends in .csv"),
        (["I", *ASK, "--out=absent/x.csv"], "no folder"),
    ],
)
def test_a_mistake_is_refused(run, arguments, message):
    assert message in run("predict", "coffee", *arguments).refusal


def test_an_output_that_another_program_holds_is_refused_before_the_work(run, tmp_path, monkeypatch):
    out, opened = tmp_path / "out.csv", Path.open
    assert run("predict", "coffee", "I", *ASK, "--out", out).status == 0

    def as_on_windows(path, mode="r", *arguments, **options):
        if path == out and mode != "rb":
            raise PermissionError(13, "Permission denied")
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", as_on_windows)
    assert "Close it" in run("predict", "no-such-model", "I", *ASK, "--out", out).refusal


def test_eval_shows_the_confusion_matrix_and_the_baseline(run, tmp_path):
    (tmp_path / "dev.csv").write_text("text,label\nI,like\ncoffee,like\nI like,cold\nI,cold\nI,like\n")
    lines = [line.split() for line in run("eval", "coffee", tmp_path / "dev.csv", *ASK).out.splitlines()]
    assert ["accuracy", "0.8000"] in lines and ["majority_baseline", "0.6000"] in lines
    assert lines[-3:] == [["right", "\\", "predicted", "like", "cold"], ["like", "3", "0"], ["cold", "1", "1"]]
    [row] = run("eval", "coffee", tmp_path / "dev.csv", *ASK, "--json").rows
    assert (row["count"], row["f1"], row["confusion"]) == (5, pytest.approx(6 / 7), [[3, 0], [1, 1]])
    assert "Leave out --labels" in run("eval", "coffee", tmp_path / "dev.csv", "--task=perplexity", *ASK).refusal


def test_python_labels_a_file_as_the_command_does(run, tmp_path):
    (tmp_path / "q.jsonl").write_text('{"question": "I like", "choices": ["water", "cold"]}\n')
    [found] = predict_file("coffee", tmp_path / "q.jsonl", task="choice", out=tmp_path / "o.csv")
    [row] = run("predict", "coffee", "--file", tmp_path / "q.jsonl", "--json").rows
    assert found.label == row["label"] == read(tmp_path / "o.csv")[1][2] == "cold"


@pytest.mark.parametrize(
    "header", ["month,predicted_sales", "text,predicted_label,probability_a", '"text","predicted_label","my notes"']
)
def test_out_does_not_replace_a_file_that_only_resembles_predictions(run, tmp_path, header):
    (out := tmp_path / "out.csv").write_bytes(before := f"{header}\r\nprecious\r\n".encode())
    assert "Choose another --out" in run("predict", "coffee", "I", "--out", out, *ASK).refusal
    assert out.read_bytes() == before


def test_a_workbook_is_labelled_judged_and_embedded_without_torch(spawn, classifier, tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "rows.xlsx"
    for row in ["Reviews"], [], ["id", "note", "label"], [7, "007", " Good"], [8, "NA", "=BAD"]:
        book.active.append(row)
    book.active["C5"].data_type = "s"
    book.save(file)
    lines = {"predict": ["--out", tmp_path / "o.csv", "--file"], "eval": [], "embed": ["--text=2", "--file"]}
    expected = nextword.load(classifier, precision="full").predict(["007", "NA"])
    found = []
    for command, flags in lines.items():
        outcome = spawn(command, classifier, *flags, file, "--precision=full", "--json", PYTHONPROFILEIMPORTTIME="1")
        assert {"torch", "openpyxl"} & {line.split()[-1] for line in outcome.err.splitlines()} == {"openpyxl"}
        found.append(outcome.rows)
    assert [row["probabilities"] for row in found[0]] == [each.probabilities for each in expected]
    assert [row[:2] for row in read(tmp_path / "o.csv")] == [["id", "note"], ["7", "007"], ["8", "NA"]]
    assert list(map(sum, found[1][0]["confusion"])) == [1, 1]
    assert len(found[2]) == 2
