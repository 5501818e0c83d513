"""Match misspelt names to a list, by the cosine of their character trigrams.

    python examples/name_matching.py
    python examples/name_matching.py customers.txt --query "Jon Smyth" --query "Mary Ohara"

The file is UTF-8, with one name to a line. Without one, the names are scikit-learn's estimators.
"""

import argparse
import sys
from pathlib import Path

from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.discovery import all_estimators

from sklearn_gpu import NearestNeighbors

QUERIES = ["RandomForrestClasifier", "standard scalar", "LogisitcRegresion", "MinibachKmeens"]


def matches(names: list[str], queries: list[str], k: int) -> list[list[tuple[str, float]]]:
    """Return each query's k likeliest names with their cosines, but none that shares no trigram."""
    # Hashing keeps the trigrams that no name has, so that they count against a match.
    trigrams = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode", alternate_sign=False
    )
    encoder = make_pipeline(trigrams, TfidfTransformer())
    model = NearestNeighbors(n_neighbors=min(k, len(names)), metric="cosine")
    model.fit(encoder.fit_transform(names))  # 2**20 features, of which a name stores a few.
    distances, indices = model.kneighbors(encoder.transform(queries))
    return [
        [(names[row], cosine) for row, cosine in zip(rows, cosines, strict=True) if cosine > 0]
        for rows, cosines in zip(indices, 1 - distances, strict=True)
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path, help="the right names, one to a line")
    parser.add_argument("--query", action="append", help="a name to match; repeat it for more")
    parser.add_argument("-k", type=int, default=3, help="matches for each name")
    options = parser.parse_args(arguments)
    if options.k < 1:
        parser.error("-k must be at least 1")
    if options.file is None:
        lines = [name for name, _ in all_estimators()]
    elif not options.query:
        parser.error("say which name to match, with --query")
    else:
        try:
            lines = options.file.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            parser.error(f"can't read {options.file} as UTF-8: {error}")
    if not (names := list(dict.fromkeys(filter(None, map(str.strip, lines))))):
        parser.error(f"{options.file} has no names")
    sys.stdout.reconfigure(errors="replace")  # Names may have letters that the terminal lacks.
    queries = options.query or QUERIES
    for query, found in zip(queries, matches(names, queries, options.k), strict=True):
        listed = ", ".join(f"{name} ({cosine:.2f})" for name, cosine in found)
        print(f"{query}: {listed or 'no match'}")


if __name__ == "__main__":
    main()
