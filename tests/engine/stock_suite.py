"""A pytest plugin that runs scikit-learn's own tests with our plugin forced on.

``.ci/check-plugin`` uses it. The run fails unless enough of each file's calls reached the kernels.
"""

from collections import Counter

import pytest

from sklearn_gpu import engine

# The fewest served calls, on any supported version.
LEAST_SERVED = {
    "test_k_means": 300,
    "test_neighbors": 3000,
    "test_lof": 350,
    "test_graph": 10,
    "test_dbscan": 50,
    "test_hdbscan": 300,
    "test_unsupervised": 20,
    "test_knn": 70,
    "test_pairwise": 2000,
}

# Only tie order and rounding are reasons.
EXPECTED_FAILURES = {
    "test_k_and_radius_neighbors_duplicates": (
        "tie order: of three equal rows, it expects the third's neighbour to be the second, "
        "and we give the first"
    ),
}

served, fallbacks = Counter(), Counter()


def pytest_collection_modifyitems(items):
    for item in items:
        for prefix, reason in EXPECTED_FAILURES.items():
            if item.name.startswith(prefix):
                item.add_marker(
                    pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
                )


@pytest.fixture(autouse=True)
def forced_on(request):
    with engine.enabled(force=True):
        yield
    report = engine.report(clear=True)
    served[request.path.stem] += report.n_served
    for call in report.calls:
        if call.reason:
            fallbacks[call.reason] += call.n_calls


def shortfalls():
    return [name for name, count in served.items() if count < LEAST_SERVED[name]]


def pytest_sessionfinish(session):
    if shortfalls():
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("sklearn_gpu")
    for name, count in served.items():
        least = LEAST_SERVED[name]
        verdict = "TOO FEW" if name in shortfalls() else "enough"
        terminalreporter.line(f"{count:6} served in {name}: {verdict} (at least {least})")
    for reason, count in fallbacks.most_common():
        terminalreporter.line(f"{count:6} fell back: {reason}")
