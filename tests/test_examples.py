import runpy
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits, load_sample_image
from sklearn.neighbors import NearestCentroid

import sklearn_gpu
from examples import (
    demo,
    kernel_regression,
    name_matching,
    nearest_centroid,
    product_quantiser,
    sentence_search,
)
from tests.tools import allocations_in


def test_nearest_centroid_agrees_with_scikit_learn(every_form, monkeypatch):
    X, y = load_digits(return_X_y=True)
    X, y = X[:, 1:30], np.array(list("abcdefghij"))[y]
    monkeypatch.setattr(nearest_centroid, "SLICE_ROWS", 500)
    ours, stock = nearest_centroid.NearestCentroid().fit(X, y), NearestCentroid().fit(X, y)
    np.testing.assert_allclose(ours.centroids_, stock.centroids_, rtol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), stock.predict(X))
    assert allocations_in(lambda: ours.predict(X)) == 2


def test_nearest_centroid_runs_as_a_script(capsys):
    runpy.run_path(nearest_centroid.__file__, run_name="__main__")
    assert "Accuracy on the digits: 8" in capsys.readouterr().out


def test_kernel_regression_weighs_all_the_targets_even_from_afar(every_form):
    X, y = load_digits(return_X_y=True)
    queries = np.vstack([X[:40] + 1, X[:3] + 1000])
    found = kernel_regression.KernelRegressor(bandwidth=9).fit(X, y).predict(queries)
    weights = softmax(-cdist(queries, X, "sqeuclidean") / (2 * 9**2), axis=1)
    np.testing.assert_allclose(found, weights @ y, rtol=0, atol=1e-9)


def test_kernel_regression_runs_as_a_script(capsys):
    runpy.run_path(kernel_regression.__file__, run_name="__main__")
    assert "R² on the diabetes data: 0.4" in capsys.readouterr().out


def test_the_demo_runs_on_a_corner_of_its_photo(monkeypatch, tmp_path, capsys):
    corner = load_sample_image("china.jpg")[-56:, :56]
    monkeypatch.setattr(demo.datasets, "load_sample_image", lambda name: corner)
    monkeypatch.chdir(tmp_path)
    demo.main()
    assert capsys.readouterr().out.count(": agrees") == 4
    with Image.open(demo.PICTURE) as picture:
        assert picture.size == (56, 56) and len(picture.getcolors()) <= 64


def test_a_product_quantiser_restores_rows_whose_parts_take_few_values():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3, product_quantiser.N_CODES, 4), np.float32)
    picks = np.stack([rng.permutation(1024) % product_quantiser.N_CODES for _ in values], axis=1)
    X = np.hstack([own[picks[:, part]] for part, own in enumerate(values)])
    codebooks = product_quantiser.train(X, 3)
    codes = product_quantiser.encode(X, codebooks)
    assert codes.shape == (1024, 3) and codes.dtype == np.uint8
    np.testing.assert_array_equal(product_quantiser.decode(codes, codebooks), X)
    with pytest.raises(ValueError, match="12 features can't be cut into 5"):
        product_quantiser.train(X, 5)


def test_the_product_quantiser_reports_on_few_patches(capsys):
    product_quantiser.main(n_rows=1000, n_queries=50)
    sizes, lost, found = capsys.readouterr().out.splitlines()
    assert "24 bytes each, from 768" in sizes
    assert float(lost.split()[-1].rstrip("%")) < 2 and int(found.split()[-3].rstrip("%")) > 80


def test_misspelt_estimators_are_matched(capsys):
    name_matching.main([])
    best = [line.split(": ")[1].split()[0] for line in capsys.readouterr().out.splitlines()]
    assert best == [
        "RandomForestClassifier",
        "StandardScaler",
        "LogisticRegression",
        "MiniBatchKMeans",
    ]


def test_names_come_from_a_file_and_strangers_get_no_match(tmp_path, capsys):
    (path := tmp_path / "names").write_text("José Núñez\n\nJohn Smith\n王小明\n", encoding="utf-8")
    name_matching.main([str(path), "--query", "jose nunez", "--query", "王小朋", "--query", "Xi"])
    accents, script, stranger = capsys.readouterr().out.splitlines()
    assert accents.startswith("jose nunez: José Núñez (1.00)") and stranger == "Xi: no match"
    assert script.startswith("王小朋: 王小明 (0.")
    with pytest.raises(SystemExit):
        name_matching.main([str(tmp_path / "missing"), "--query", "Xi"])
    assert "can't read" in capsys.readouterr().err


def test_names_are_printed_where_the_terminal_lacks_their_letters(tmp_path, capsys):
    (path := tmp_path / "names").write_text("王小明\n", encoding="utf-8")
    sys.stdout.reconfigure(encoding="cp1252")
    name_matching.main([str(path), "--query", "王小明"])
    assert capsys.readouterr().out == "???: ??? (1.00)\n"


# The sentence search is tested without its model, on made-up embeddings.
LINES = "Tea at the café. Why?\n \n Él  sabe.\nÉl sabe.\n"
SENTENCES = ["Tea at the café. Why?", "Él sabe."]


def sentences_in(tmp_path, data, *options):
    (tmp_path / "text").write_bytes(data)
    return sentence_search.read_arguments([str(tmp_path / "text"), "--query", "?", *options])[0]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_sentences_are_read_however_they_were_saved(tmp_path, newline):
    text = LINES.replace("\n", newline)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert sentences_in(tmp_path, text.encode(encoding)) == SENTENCES
    assert sentences_in(tmp_path, text.encode("cp1252"), "--encoding", "cp1252") == SENTENCES
    assert sentences_in(tmp_path, text.encode(), "--lines") == SENTENCES


def test_lines_of_any_script_stay_apart(tmp_path):
    lines = ["房租明天到期。", "我喜欢喝茶。", "متى يحين موعد الإيجار؟", "أحب الشاي"]
    assert sentences_in(tmp_path, "\n".join(lines).encode()) == lines


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"tea\ncaf\xe9", [], "line 2 of"),
        ("tea".encode("utf-16-le"), [], "not plain text"),
        (b" \n", [], "has no text"),
        (b"tea", ["--encoding", "morse"], "unknown encoding"),
        (b"tea", ["-k", "0"], "at least 1"),
    ],
)
def test_sentence_search_says_what_is_wrong(tmp_path, capsys, data, options, message):
    with pytest.raises(SystemExit):
        sentences_in(tmp_path, data, *options)
    assert message in capsys.readouterr().err


def test_long_lines_get_a_warning_even_without_spaces(tmp_path, capsys):
    assert len(sentences_in(tmp_path, f"{'green tea ' * 101}\n{'茶' * 300}\ntea".encode())) == 3
    assert "too long for the model to read whole: 2." in capsys.readouterr().err


def test_the_default_sentences_are_prose():
    sentences = sentence_search.read_arguments([])[0]
    assert len(sentences) > 1000 and "The number of mixture components." in sentences


def test_sentence_search_prints_the_nearest_and_checks_them(capsys):
    X = np.random.default_rng(0).standard_normal((1100, 384), np.float32)
    assert sentence_search.search([f"row {i}" for i in range(1100)], X, ["Which?"], 2 * X[7:8], 3)
    assert "Which?\n  0.000  row 7\n" in capsys.readouterr().out

    distances, indices = sklearn_gpu.NearestNeighbors(metric="cosine").fit(X).kneighbors(X[:2])
    assert sentence_search.agrees_with_float64(X, X[:2], distances, indices)
    for wrong in [(distances + 1e-12, indices), (distances, indices[:, [0, 1, 2, 4, 3]])]:
        assert not sentence_search.agrees_with_float64(X, X[:2], *wrong)
