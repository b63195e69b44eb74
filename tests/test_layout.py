"""The shape of the source that docs/architecture.md promises. import-linter checks the layers."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
TREES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in SOURCE.rglob("*.py")
}


def imports(tree):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                module = f"{node.module}.{alias.name}"
                yield module if module in TREES else node.module


def test_no_import_goes_round_in_a_circle():
    graph = {name: set(imports(tree)) & TREES.keys() for name, tree in TREES.items()}
    order = list(TopologicalSorter(graph).static_order())  # a circle raises, and is named
    assert order.index("rareboost.sql.query") < order.index("rareboost.trained_model")


def test_no_folder_holds_over_15_modules():
    sizes = Counter(path.parent for path in SOURCE.rglob("*.py"))
    assert [folder for folder, size in sizes.items() if size > 15] == []


def test_every_module_says_what_it_does():
    assert [name for name, tree in TREES.items() if not ast.get_docstring(tree)] == []


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name.lstrip("_")
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_percentages_have_one_formatter():
    """It never prints a positive share as 0%."""
    formatting = {
        name
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FormattedValue)
        and node.format_spec
        and ast.unparse(node.format_spec).endswith("%'")
    }
    assert formatting == {"rareboost.runtime.text"}
