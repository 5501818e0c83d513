"""Time searches of TF-IDF rows by cosine, beside other libraries. Fails if an answer is wrong.

On a CPU the peers are sparse_dot_topn and scikit-learn, and the time includes the fit. With
``--device cuda`` the peer is CuPy's product and a partition, and the time is the search's alone.
"""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn import neighbors
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import sklearn_gpu
from benchmark import datasets
from benchmark.jobs import best_of
from benchmark.report import ABSENT, markdown_table
from benchmark.timing import in_own_process, timed

K = 10
N_QUERIES = {"cpu": 8000, "cuda": 2000}
N_ROWS = {"cpu": 109_000, "cuda": 100_000}
STOCK_QUERIES, CHECKED_QUERIES, CUPY_QUERIES_AT_ONCE = 200, 50, 500
OURS = "sklearn_gpu"
TOLERANCE, PEERS_TOLERANCE = 1e-14, 1e-5  # The peers add up in float32.
ENCODERS = {
    "Words": TfidfVectorizer(),
    "Hashed words": make_pipeline(HashingVectorizer(alternate_sign=False), TfidfTransformer()),
    "Character trigrams": TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)),
}

Rows = sparse.csr_matrix
Timing = tuple[float, np.ndarray]  # Seconds, and each query's rising distances.


def time_ours(X: Rows, Q: Rows, repeats: int) -> Timing:
    sklearn_gpu.set_config(device="cpu", progress=False)
    model = sklearn_gpu.NearestNeighbors(n_neighbors=K, metric="cosine")
    seconds, found = best_of(repeats, lambda: model.fit(X).kneighbors(Q))
    return seconds, checked_rows(X, Q, *found)


def time_sparse_dot_topn(X: Rows, Q: Rows, repeats: int) -> Timing:
    from sparse_dot_topn import sp_matmul_topn

    seconds, top = best_of(
        repeats, lambda: sp_matmul_topn(Q, X.T.tocsr(), K, sort=True, n_threads=cpu_count())
    )
    cosines = [np.pad(row.data, (0, K - row.nnz)) for row in top[:CHECKED_QUERIES]]
    return seconds, 1 - np.array(cosines)


def time_stock(X: Rows, Q: Rows, repeats: int) -> Timing:
    """Estimate the time from the whole fit and the first few queries."""
    fitting, model = timed(
        lambda: neighbors.NearestNeighbors(n_neighbors=K, metric="cosine").fit(X)
    )
    few = Q[:STOCK_QUERIES]
    seconds, found = best_of(repeats, lambda: model.kneighbors(few))
    return fitting + seconds * Q.shape[0] / few.shape[0], found[0]


def on_gpu(*matrices: Rows) -> list[Any]:
    from cupyx.scipy.sparse import csr_matrix

    return [*map(csr_matrix, matrices)]


def time_ours_on_gpu(X: Rows, Q: Rows, repeats: int) -> Timing:
    sklearn_gpu.set_config(device="cuda", progress=False)
    rows, queries = on_gpu(X, Q)
    model = sklearn_gpu.NearestNeighbors(n_neighbors=K, metric="cosine").fit(rows)
    seconds, (distances, indices) = best_of(repeats, lambda: model.kneighbors(queries))
    return seconds, checked_rows(X, Q, distances.get(), indices.get())


def time_cupy(X: Rows, Q: Rows, repeats: int) -> Timing:
    """Take the quicker of two products. PyTorch selects, if it is there: CuPy would sort."""
    import cupy
    from cupy_backends.cuda.libs.cusparse import CuSparseError

    step = CUPY_QUERIES_AT_ONCE
    rows, columns, *blocks = on_gpu(
        X, X.T.tocsr(), *(Q[i : i + step] for i in range(0, Q.shape[0], step))
    )
    torch = import_module("torch") if find_spec("torch") else None

    def top(cosines: Any) -> Any:
        if torch:
            return cupy.from_dlpack(torch.from_dlpack(cosines).topk(K).values)
        chosen = cupy.argpartition(-cosines, K, axis=1)[:, :K]
        return cupy.sort(cupy.take_along_axis(cosines, chosen, 1))[:, ::-1]

    def search(product: Callable[[Any], Any]) -> Any:
        found = cupy.vstack([top(product(block)) for block in blocks])
        cupy.cuda.Device().synchronize()
        return found

    products = (lambda q: (q @ columns).toarray()), (lambda q: (rows @ q.toarray().T).T)
    timings = []
    for product in products:
        with suppress(cupy.cuda.memory.OutOfMemoryError, CuSparseError):
            timings.append(best_of(repeats, partial(search, product)))
    seconds, cosines = min(timings, key=lambda timing: timing[0])
    return seconds, 1 - cosines.get()


LIBRARIES = {
    "cpu": {OURS: time_ours, "sparse_dot_topn": time_sparse_dot_topn, "sklearn": time_stock},
    "cuda": {OURS: time_ours_on_gpu, "cupy": time_cupy},
}


def float64_distances(X: Rows, Q: Rows) -> np.ndarray:
    rows, queries = (normalize(each.astype(np.float64)) for each in (X, Q[:CHECKED_QUERIES]))
    return 1 - (queries @ rows.T).toarray()


def checked_rows(X: Rows, Q: Rows, distances: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the distances, having checked that the indices are distinct rows that lie there."""
    few = slice(CHECKED_QUERIES)
    errors = np.take_along_axis(float64_distances(X, Q), indices[few], 1) - distances[few]
    if not (np.abs(errors).max() <= TOLERANCE and np.diff(np.sort(indices)).all()):
        sys.exit(f"{OURS} gave rows that aren't at its distances.")
    return distances


def line(name: str, X: Rows, Q: Rows, device: str, repeats: int) -> list[str]:
    least, times = np.sort(float64_distances(X, Q))[:, :K], {}
    for library, time_it in LIBRARIES[device].items():
        if find_spec(library):
            times[library], distances = in_own_process(time_it, X, Q, repeats)
            allowed = TOLERANCE if library == OURS else PEERS_TOLERANCE
            if not np.abs(distances[:CHECKED_QUERIES] - least).max() <= allowed:
                sys.exit(f"{library} missed a neighbour in: {name}.")
    cells = [f"{1e3 * times[each]:,.1f}" if each in times else ABSENT for each in LIBRARIES[device]]
    ours = times.pop(OURS)
    shape = f"{Q.shape[0]:,} in {X.shape[0]:,} x {X.shape[1]:,}"
    return [name, shape, *cells, f"{min(times.values()) / ours:.2f}"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmark.sparse", description=__doc__)
    parser.add_argument("--device", choices=LIBRARIES, default="cpu")
    parser.add_argument(
        "--rows", type=int, help="search so many texts, with fewer queries to match"
    )
    parser.add_argument("--texts", type=Path, help="one to a line, in place of WordNet's glosses")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments)
    device = options.device
    texts = options.texts.read_text("utf-8").splitlines() if options.texts else datasets.glosses()
    n_rows = min(options.rows or N_ROWS[device], len(texts) * 14 // 15)
    n_queries = min(N_QUERIES[device], n_rows // 10, len(texts) - n_rows)
    if n_rows <= K:
        parser.error(f"it needs more than {K} rows, and some more texts as queries")
    lines = []
    for name, encoder in ENCODERS.items():
        encoded = encoder.fit_transform(texts[: n_rows + n_queries]).astype(np.float32)
        encoded.sort_indices()
        lines.append(line(name, encoded[:n_rows], encoded[n_rows:], device, options.repeats))
    header = [
        "Features",
        "Queries in rows",
        *(f"{each}, ms" for each in LIBRARIES[device]),
        "Ratio",
    ]
    print(markdown_table(header, lines))
    if device == "cpu":
        print(f"\nscikit-learn's time is estimated from {STOCK_QUERIES} queries.")


if __name__ == "__main__":
    main()
