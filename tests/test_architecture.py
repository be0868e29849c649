"""Rules about the source that neither mypy nor the layers contract can check."""

import ast
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODE_FIELDS = ("power", "cloud", "is_oar")
MAY_READ_MODE_FIELDS = (
    "nodeops/model/",
    "nodeops/rules/modes/",
    "nodeops/schedulers/",
    "nodeops/simulate/slurm_nodes.py",  # it plays Slurm and its adapter
    "nodeops/plan/observe/steadiness.py",  # for speed
    "nodeops/admin/handback_rules.py",  # it has a function of its own for each mode
    # These never see a SchedulerNode. Their own objects have fields of the same names.
    "nodeops/providers/",
    "nodeops/sandbox/",
    "nodeops/generate/from_scheduler/",
)


@cache
def source_files():
    paths = [path for package in ("nodeops", "tasks", "web") for path in (ROOT / package).rglob("*.py")]
    assert paths
    return {str(path.relative_to(ROOT)): ast.parse(path.read_text()) for path in paths}


def lines_where(is_wrong, except_in=()):
    return [
        f"{path}:{code.lineno}"
        for path, tree in source_files().items()
        if not path.startswith(except_in)
        for code in ast.walk(tree)
        if is_wrong(code)
    ]


def reads_a_mode_field(code):
    return isinstance(code, ast.Attribute) and code.attr in MODE_FIELDS and ast.unparse(code.value) != "self"


def replaces_a_state(code):
    if not isinstance(code, ast.Call):
        return False
    function = ast.unparse(code.func).rpartition(".")[2]
    return function in ("replace", "but") and any(keyword.arg == "state" for keyword in code.keywords)


def test_only_the_modes_and_the_adapters_read_the_fields_of_a_mode():
    found = lines_where(reads_a_mode_field, except_in=MAY_READ_MODE_FIELDS)
    assert found == [], "ask `mode_of(node)`, or `match node.mode`"


def test_no_state_changes_outside_the_table_of_moves():
    assert lines_where(replaces_a_state) == [], "use `NodeRecord.moved`"


@pytest.mark.parametrize(
    ("is_wrong", "text"),
    [
        (reads_a_mode_field, "node.is_oar"),
        (reads_a_mode_field, "cluster.nodes[name].power"),
        (replaces_a_state, "replace(record, state=State.IDLE)"),
        (replaces_a_state, "msgspec.structs.replace(record, since=now, state=state)"),
        (replaces_a_state, "record.but(state=State.IDLE)"),
    ],
)
def test_the_rules_recognise_a_breach(is_wrong, text):
    assert is_wrong(ast.parse(text, mode="eval").body)


def test_every_exception_names_a_path_that_exists():
    assert [path for path in MAY_READ_MODE_FIELDS if not (ROOT / path).exists()] == []
