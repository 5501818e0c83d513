"""Which tests are quick: the first case of each, in each form of the kernels, unless it is slow.

So a new test is in the quick part with no mark. ``--part rest`` runs exactly the others.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import pytest

# Of each file, the tests that take seconds to compile, to run, or to start a process.
SLOW = {
    "test_docs.py": ["scripts"],
    "test_examples.py": ["the_demo_*"],
    "test_nvrtc.py": ["every_gpu_source_compiles"],
    "algorithms/test_centres_on_blocks.py": ["misleading_rows", "wide_rows_*"],
    "algorithms/test_directions.py": ["blank_rows_*", "every_route_*", "streamed_and_mapped_rows"],
    "algorithms/test_layout.py": ["a_child_*", "a_plan_may_want_*", "the_rows_are_recognised_*"],
    "algorithms/test_no_float64.py": ["radius_search_at_the_boundary"],
    "algorithms/test_plan.py": ["a_plan_that_is_passed_*"],
    "algorithms/test_pruning.py": ["other_vector_widths"],
    "algorithms/test_slices.py": ["same_bits_at_every_vector_width", "wide_sparse_rows_*"],
    "algorithms/test_sparse_pairs.py": ["hashed_features_*", "hdbscan"],
    "algorithms/test_spatial.py": ["auto_follows_*", "other_metrics_*", "rows_as_queries_in_*"],
    "density/test_exact.py": ["large_components_*", "rows_stream_*"],
    "distributed/test_cluster.py": ["an_idle_worker_*", "many_shards_*", "rows_stay_*"],
    "distributed/test_kmeans.py": ["answers_for_new_rows", "seeding_does_not_*", "shards_on_*"],
    "distributed/test_workers_dying.py": ["*"],
    "engine/test_profile.py": ["the_command_line_*"],
    "engine/test_switch.py": ["a_script_*", "missing_private_*", "pickles_*", "*_runs_a_module"],
    "estimators/test_batched.py": ["sums_of_several_chunks_*"],
    "estimators/test_cases.py": ["fork_*"],
    "estimators/test_export.py": ["what_scikit_learn_has_no_class_*"],
    "estimators/test_inputs.py": ["fit_and_query_dtypes_*"],
    "estimators/test_narrow.py": ["a_gpu_scores_*", "blocks", "islands", "the_tree"],
    "estimators/test_parallel_seeding.py": ["the_same_bits_*"],
    "estimators/test_pickle.py": ["another_process_*"],
    "estimators/test_private.py": ["the_package_works_*"],
    "estimators/test_properties.py": ["arbitrary_queries", "labels_and_inertia_*"],
    "estimators/test_silhouette.py": ["memory_is_bounded_*", "other_metrics_*"],
    "estimators/test_spherical.py": ["bounds_and_blocks_*", "every_route_*", "rows_of_zeros_*"],
    "estimators/test_stand_ins.py": ["clusters_*", "the_globe", "trees_on_*", "screens_on_*"],
    "kernels/test_blocks.py": [
        "a_look_is_quiet_*",
        "a_radius_that_ends_*",
        "a_recorded_search_*",
        "all_rows_at_once",
        "directions",
        "each_pair_of_batches_*",
        "misleading_rows",
    ],
    "kernels/test_islands.py": ["directions"],
    "production/test_cores.py": ["*joblibs_*"],
    "production/test_guest.py": ["too_low_a_limit_*"],
    "production/test_long_lived.py": ["a_thousand_shapes"],
    "production/test_processes.py": ["a_fork_*", "a_thread_*", "exit_*"],
    "runtime/test_binary_cache.py": ["a_dpctl_that_*"],
    "runtime/test_devices.py": ["a_new_back_end_*", "import_touches_*", "info_says_*"],
}


def is_slow(file: str, name: str) -> bool:
    return any(fnmatchcase(name, f"test_{pattern}") for pattern in SLOW.get(file, ()))


def quick_ones(items: Sequence[pytest.Function]) -> set[pytest.Function]:
    firsts = {}
    for item in items:
        file = item.nodeid.partition("::")[0].removeprefix("tests/")
        form = item.callspec.params.get("every_form") if hasattr(item, "callspec") else None
        if not is_slow(file, item.originalname):
            firsts.setdefault((item.parent, item.originalname, form), item)
    return set(firsts.values())
