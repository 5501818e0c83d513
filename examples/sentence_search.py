"""Find the sentences that are nearest in meaning to a question, by the cosine of their embeddings.

It needs sentence-transformers, which downloads all-MiniLM-L6-v2 (90 MB) on the first run:

    pip install . sentence-transformers
    python examples/sentence_search.py
    python examples/sentence_search.py notes.txt --query "When is the rent due?"

A file has one text to a line, in any script. The default model knows only English: for other
languages, pass --model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2.
Without a file it searches scikit-learn's docstrings. Fails if a float64 check disagrees.
"""

import argparse
import codecs
import inspect
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.discovery import all_estimators

from sklearn_gpu import NearestNeighbors

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUERIES = [
    "How do I fill in gaps in my data?",
    "I want the same answer on every run.",
    "Can it use all the cores of my computer?",
]
TOLERANCE = 1e-14  # What cosine distances are good to.
MOST_BYTES = 800  # Of UTF-8. In any script, that is roughly the 256 tokens that the model reads.

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # It starts like UTF-16's, so it comes first.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def distinct_texts(texts: Iterable[str]) -> list[str]:
    """Return each text once, with single spaces, and none that is blank."""
    return list(dict.fromkeys(filter(None, (" ".join(text.split()) for text in texts))))


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read UTF-8, or what a byte order mark names. Other encodings can't be told apart."""
    data = path.read_bytes()
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))
    encoding = encoding or next(marked, "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} of {path} is not {encoding}: name its encoding, as in --encoding cp1252"
        ) from None
    if "\0" in text:
        raise ValueError(f"{path} is not plain text, or needs --encoding, such as utf-16-le")
    return text.removeprefix("\ufeff")


def docstring_sentences() -> list[str]:
    """Return the sentences in the docstrings of scikit-learn's estimators, without their code."""
    docstrings = "\n\n".join(inspect.getdoc(estimator) or "" for _, estimator in all_estimators())
    prose = re.sub(r"(?m)^(\S.* : .*|.*\n-{3,})$", "", docstrings)  # Parameters' types; headings.
    is_plain = re.compile(r"[A-Z](?:[\w,'()-]+ ){4,}[\w,'()-]+\.").fullmatch
    return list(filter(is_plain, distinct_texts(re.split(r"\n\s*\n|(?<=\.)\s+(?=[A-Z])", prose))))


def agrees_with_float64(
    X: np.ndarray, Q: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> bool:
    """Whether these are each query's nearest rows of X by cosine, in order, and their distances."""
    expected = cdist(Q, X, "cosine")
    least = np.sort(expected, axis=1)[:, : indices.shape[1]]
    errors = np.abs([np.take_along_axis(expected, indices, axis=1) - least, distances - least])
    distinct = np.diff(np.sort(indices, axis=1)).all()
    return bool(distinct and errors.max() <= TOLERANCE)


def search(sentences: list[str], X: np.ndarray, queries: list[str], Q: np.ndarray, k: int) -> bool:
    """Print each query's nearest sentences, and tell whether float64 finds the same."""
    model = NearestNeighbors(n_neighbors=min(k, len(X)), metric="cosine").fit(X)
    # Up to 1,000 of the sentences serve as queries too, to give the check more to look at.
    Q = np.vstack([Q, X[:: len(X) // 1000 + 1]])
    distances, indices = model.kneighbors(Q)
    for i, query in enumerate(queries):
        print(f"\n{query}")
        for distance, index in zip(distances[i], indices[i], strict=True):
            print(f"  {distance:.3f}  {sentences[index]}")
    agrees = agrees_with_float64(X, Q, distances, indices)
    print(f"\nfloat64 check of {len(Q):,} searches: {'agrees' if agrees else 'DISAGREES'}")
    return agrees


def read_arguments(arguments: list[str] | None = None) -> tuple[list[str], argparse.Namespace]:
    """Return the sentences to search and the options, or exit with what is wrong."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path, help="plain text, with one text to a line")
    parser.add_argument("--query", action="append", help="a question; repeat it for more")
    parser.add_argument("-k", type=int, default=3, help="sentences for each question")
    parser.add_argument("--lines", action="store_true", help="the default: each line is one text")
    parser.add_argument("--encoding", help="the file's encoding, if it isn't Unicode")
    parser.add_argument("--model", default=MODEL, help="another model's name or folder")
    options = parser.parse_args(arguments)
    if options.k < 1:
        parser.error("-k must be at least 1")
    if options.file is None:
        return docstring_sentences(), options
    if not options.query:
        parser.error("say what to look for in the file, with --query")
    try:
        sentences = distinct_texts(read_text(options.file, options.encoding).splitlines())
    except (OSError, ValueError, LookupError) as error:
        parser.error(str(error))
    if not sentences:
        parser.error(f"{options.file} has no text")
    if n_long := sum(len(sentence.encode()) > MOST_BYTES for sentence in sentences):
        print(f"Lines that may be too long for the model to read whole: {n_long}.", file=sys.stderr)
    return sentences, options


def main() -> None:
    sentences, options = read_arguments()
    sys.stdout.reconfigure(errors="replace")  # The text may have letters that the terminal lacks.
    try:
        from sentence_transformers import SentenceTransformer
    except ModuleNotFoundError as error:
        sys.exit(f"{error}: pip install sentence-transformers")
    encoder, queries = SentenceTransformer(options.model), options.query or QUERIES
    print(f"Sentences to embed with {options.model}: {len(sentences):,}")
    X = encoder.encode(sentences, show_progress_bar=sys.stderr.isatty())
    if not search(sentences, X, queries, encoder.encode(queries), options.k):
        sys.exit(1)


if __name__ == "__main__":
    main()
