"""The order in which files are handed to workers: a long one that starts last leaves the others idle."""

from collections import Counter

# The longest first. A folder or file matches the first entry that its path begins with.
FIRST = (
    "tests/system/oar/",
    "tests/system/site/test_main_job.py",
    "tests/system/site/test_cloud_nodes.py",
    "tests/system/upgrade/",
    "tests/system/clouds/",
    "tests/chaos/",
    "tests/system/test_outages.py",
    "tests/system/policy/test_job_kinds.py",
    "tests/system/test_main_job.py",
    "tests/system/policy/test_broken_machines.py",
    "tests/system/site/",
    "tests/system/test_what_slurm_forgets.py",
    "tests/system/test_demo.py",
    "tests/system/power_saving/",
    "tests/system/test_up.py",
    "tests/system/",
    "tests/fuzz/test_random_stories.py",
    "tests/plan/test_long_runs.py",
)


def longest_first(items):
    """Keeps the order within each file. Of the files not in FIRST, the slow and then the large go first."""
    sizes = Counter(item.path for item in items)
    slow = {item.path for item in items if item.get_closest_marker("slow")}

    def rank(item):
        return _index_in_first(item), item.path not in slow, -sizes[item.path], item.path

    files = list(dict.fromkeys(item.path for item in sorted(items, key=rank)))
    slow_files = [path for path in files if path in slow]
    quick_files = [path for path in files if path not in slow]
    # Slow tests mostly wait, so the quick files are spread among them and do not all come last.
    # A file's position is how far through the run it should start.
    position = {path: n / len(slow_files) for n, path in enumerate(slow_files)}
    position |= {path: 0.1 + n / len(quick_files) for n, path in enumerate(quick_files)}
    return sorted(items, key=lambda item: (position[item.path], item.path))


def _index_in_first(item):
    for index, start in enumerate(FIRST):
        if item.nodeid.startswith(start):
            return index
    return len(FIRST)
