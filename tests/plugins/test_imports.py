"""No plugin's modules import each other in a circle, even for types or inside functions.

import-linter cannot hold this: the other contracts need it to pass over TYPE_CHECKING.
"""

import ast
import graphlib

import pytest

from support.data import REPOSITORY

PACKAGES = sorted(path.parent for path in REPOSITORY.glob("plugins/*/src/*/__init__.py"))


def import_graph(package):
    """Each module of a package, and those of them that it imports."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in files}
    graph = {}
    for name, path in files.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = name.split(".")[: -node.level] if node.level else []
                source = ".".join(filter(None, [*above, node.module]))
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    imported.add(submodule if submodule in modules else source)
        graph[name.removesuffix(".__init__")] = imported & modules
    return graph


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_no_circle(package):
    graph = import_graph(package)
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "back", ["if TYPE_CHECKING:\n from p.a import A", "def f():\n import p.a", "from . import a"]
)
def test_a_circle_is_noticed(tmp_path, back):
    (package := tmp_path / "p").mkdir()
    for name, text in {"__init__": "", "a": "from p import b", "b": back}.items():
        (package / f"{name}.py").write_text(text)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(package)).prepare()
