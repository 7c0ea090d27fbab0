"""The public names and signatures are a promise: lines may be added to the pin, never changed.

The pin is read from the source, so that no framework has to be installed. To add to it, run
`python -m tests.test_public_api > tests/fixtures/public-api.txt`.
"""

import ast
import functools
from pathlib import Path

import aiotb

PACKAGE = Path(aiotb.__file__).parent
PUBLIC = ["aiotb", "aiotb.training"]
PUBLIC += [f"aiotb.training.presets.{n}" for n in ("bigdl", "burn", "cntk", "opennmt", "swift")]
ADAPTERS = [
    "accelerate",
    "keras",
    "lightning",
    "ray",
    "ray.train",
    "ray.tune",
    "stable_baselines3",
    "transformers",
]
PUBLIC += [f"aiotb.integrations.{name}" for name in sorted([*ADAPTERS, "torch_distributed"])]
PROTOCOLS = {"__init__", "__call__", "__enter__", "__aenter__", "__len__", "__and__", "__or__"}
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


@functools.cache
def parsed(module):
    path = PACKAGE.parent.joinpath(*module.split("."))
    return ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    )


def defined(module, name):
    """The module and node that a name comes from, following imports within aiotb."""
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.ClassDef | FUNCTIONS) and node.name == name and not node.col_offset:
            return module, node
        if isinstance(node, ast.ImportFrom) and node.module.startswith("aiotb"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return defined(node.module, alias.name)
    return None


def members(module, node):
    found = {}
    for base in reversed(node.bases):
        if ours := defined(module, ast.unparse(base).partition("[")[0]):
            found |= members(*ours)
    for member in node.body:
        if isinstance(member, FUNCTIONS):
            found[member.name] = member
        elif isinstance(member, ast.AnnAssign):
            found[member.target.id] = member
    return found


def public_nodes():
    for module in PUBLIC:
        (names,) = (
            ast.literal_eval(node.value)
            for node in parsed(module).body
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        )
        for name in names:
            home, node = defined(module, name)
            yield f"{module}.{name}", node
            for member, child in (
                members(home, node) if isinstance(node, ast.ClassDef) else {}
            ).items():
                is_open = not member.startswith("_") or member in PROTOCOLS
                if is_open and (name, member) != ("Run", "__init__"):  # only `read` makes one
                    yield f"{module}.{name}.{member}", child


def signature(name, node):
    if not isinstance(node, FUNCTIONS) or "property" in map(ast.unparse, node.decorator_list):
        return name
    arguments = ast.parse(ast.unparse(node)).body[0].args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{name}({ast.unparse(arguments)})"


def surface():
    nodes = sorted(public_nodes(), key=lambda named: named[0])  # wherever each is defined
    return [signature(name, node) for name, node in nodes]


def test_the_public_surface_is_as_pinned():
    assert surface() == (Path(__file__).parent / "fixtures/public-api.txt").read_text().splitlines()


def test_every_public_name_has_a_docstring():
    bare = [
        name
        for name, node in public_nodes()
        if not (isinstance(node, ast.AnnAssign) or name.endswith("__") or ast.get_docstring(node))
    ]
    assert bare == []


def test_every_name_of_the_package_loads():
    assert [getattr(aiotb, name).__name__ for name in dir(aiotb)] == aiotb.__all__


if __name__ == "__main__":
    print(*surface(), sep="\n")
