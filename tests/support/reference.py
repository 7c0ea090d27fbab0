"""Writes docs/reference/ from the docstrings and from the command line's own declarations.

`make reference` runs this, and tests/test_manual.py fails when the committed pages differ from
what it would write. Commands are described from their parameters and not from `--help`, whose
layout changes with the terminal and with typer's version.
"""

import ast
import inspect
import itertools
import re
import textwrap
import typing

import typer

from aiotb import cli
from tests.support.manual import ROOT
from tests.support.surface import (
    FUNCTIONS,
    is_property,
    parameters,
    parsed,
    public_nodes,
    tuple_fields,
    value_of,
)

FOLDER = ROOT / "docs/reference"
NOTICE = (
    "<!-- `make reference` writes this page from the source. Edit the source, not the page. -->"
)

# Each page's title, and the modules within aiotb whose names it lists, in that order. A name goes
# to the page that has the longest match for the module that defines it.
TOPICS = {
    "loggers": ("The loggers", "loggers"),
    "types": ("Types and errors", "settings pipeline format errors"),
    "run": ("One run", "reading format.media.histograms"),
    "runs": ("Many runs", "queries rewriting"),
    "live": ("Attempts and live runs", "attempts reading.following"),
    "summary-writer": ("SummaryWriter", "integrations.summary_writer integrations.patching"),
    "tensorboardx": ("The stand-in for tensorboardX", "integrations.tensorboardx"),
    "wandb": ("The stand-in for wandb", "integrations.wandb"),
    "frameworks": ("Adapters for frameworks", "integrations"),
    "training": ("The reporter", "training.reporter training storage.memory"),
    "triggers": ("Triggers", "training.triggers"),
    "distributed": ("Ray and ranks", "integrations.ray integrations.torch_distributed"),
    "presets": ("Presets for BigDL, Burn and Swift", "training.presets"),
    "more-presets": (
        "Presets for CNTK and OpenNMT",
        "training.presets.cntk training.presets.opennmt",
    ),
}
HOW_TO_READ = """\
Every public name of aiotb is on one of these pages, with its docstring. `await` marks a call that
you await on a `Logger`, and on a reporter or a preset that writes to one. With a `SyncLogger`, the
same call blocks instead."""
PROTOCOLS = {
    "__enter__": "`with`",
    "__aenter__": "`async with`",
    "__len__": "`len()`",
    "__and__": "`&`",
    "__or__": "`|`",
}


def pages():
    """The text of each page, by its file's name."""
    sections = {page: [] for page in TOPICS}
    names = {page: [] for page in TOPICS}
    described = {}  # each member's node, and the link to the class under which it is described
    for (name, module, node), members in sorted(definitions(), key=lambda each: place(each[0][1])):
        page = list(TOPICS)[place(module)[0]]
        title = name.removeprefix("returned ")
        label = re.sub(r"^aiotb\.(integrations\.|training\.(presets\.)?)?", "", title)
        link = f"[`{label}`]({page}.md#{title.lower().replace('.', '')})"
        names[page].append(link)
        sections[page] += [f"## {title}", *introduction(name, module, node)]
        sections[page] += member_list(members, link, described)

    index = ["| Page | Names |", "|---|---|", "| [Commands](commands.md) | Each with its flags |"]
    texts = {"commands.md": page_text("Commands", commands())}
    for page, (title, _) in TOPICS.items():
        index.append(f"| [{title}]({page}.md) | {', '.join(names[page])} |")
        texts[f"{page}.md"] = page_text(title, sections[page])
    return texts | {"README.md": page_text("Reference", [HOW_TO_READ, "\n".join(index)])}


def page_text(title, paragraphs):
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, paragraphs)]) + "\n"


def definitions():
    """Each public class, function and variable, with its members."""
    found = []
    for name, module, node in public_nodes():
        if node.col_offset == 0:
            found.append(((name, module, node), []))
        else:
            found[-1][1].append((name.rpartition(".")[2], module, node))
    return found


def place(module):
    """The number of the page for a module's names, and their position on it."""
    matches = [
        (len(prefix), page, position)
        for page, (_, prefixes) in enumerate(TOPICS.values())
        for position, prefix in enumerate(prefixes.split())
        if f"{module}.".startswith(f"aiotb.{prefix}.")
    ]
    assert matches, f"add {module} to a page in TOPICS"
    return max(matches)[1:]


def introduction(name, module, node):
    if isinstance(node, FUNCTIONS):
        yield f"`{declaration(name.rpartition('.')[2], module, node)}`"
    yield docstring(module, node)
    if isinstance(node, ast.ClassDef) and (fields := tuple_fields(module, node)):
        yield f"It unpacks as `{', '.join(fields)}`."
    if name.startswith("returned "):
        yield "Calls return this type, and you need not import it."


def member_list(members, link, described):
    """The paragraphs on a class's members. One that an earlier class has too is only named."""
    items, shared, protocols = [], {}, []
    for name, module, node in sorted(members, key=member_order):
        if name in PROTOCOLS:
            protocols.append(PROTOCOLS[name])
        elif node in described:
            shared.setdefault(described[node], []).append(f"`{name}`")
        else:
            described[node] = link
            text = textwrap.indent(docstring(module, node), "  ")
            items.append(f"- `{declaration(name, module, node)}`" + (f"\\\n{text}" if text else ""))
    if protocols:
        yield f"It works with {' and '.join(protocols)}."
    yield "\n".join(items)
    for owner, names in shared.items():
        yield f"Described under {owner}: {', '.join(names)}."


def member_order(member):
    """The constructor, the fields as they are declared, and then the rest by name."""
    name, _, node = member
    if name == "__init__":
        return 0, ""
    return (2, name) if isinstance(node, FUNCTIONS) else (1, "")


def declaration(name, module, node):
    if not isinstance(node, FUNCTIONS):
        default = f" = {ast.unparse(value_of(module, node.value))}" if node.value else ""
        return name + default
    if is_property(node):
        return name
    listed = parameters(module, node)
    if node.col_offset:
        listed = listed.partition(", ")[2]  # without `self`
    # A logger's call that returns `Done` is a coroutine on `Logger`, where it is described.
    returns_done = node.returns is not None and ast.unparse(node.returns) == "Done"
    is_awaited = returns_done or isinstance(node, ast.AsyncFunctionDef)
    return f"{'await ' if is_awaited else ''}{name}({listed})"


def docstring(module, node):
    """That of a field or a variable is the string that follows it."""
    if isinstance(node, ast.ClassDef | FUNCTIONS):
        return as_markdown(ast.get_docstring(node) or "")
    tree = parsed(module)
    for scope in [tree, *(each for each in tree.body if isinstance(each, ast.ClassDef))]:
        for statement, following in itertools.pairwise(scope.body):
            match following:
                case ast.Expr(ast.Constant(str(text))) if statement is node:
                    return as_markdown(text)
    return ""


def as_markdown(text):
    """Outside code, Markdown would take "<name>" for a tag and "*" for emphasis."""
    parts = inspect.cleandoc(text).split("`")
    parts[::2] = [re.sub(r"([<*])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def commands():
    group = typer.main.get_command(cli._app)
    yield as_markdown(group.help)
    for name, command in group.commands.items():
        yield f"## aiotb {name}"
        yield as_markdown(command.help)
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        rows = ["| Argument | Default | Meaning |", "|---|---|---|"]
        for each in command.params:
            cells = [f"`{usage(each, hints[each.name])}`", default(each), as_markdown(each.help)]
            rows.append(f"| {' | '.join(cells)} |")
        yield "\n".join(rows)


def usage(parameter, hint):
    if parameter.param_type_name == "argument":
        is_repeated = parameter.nargs == -1 and not parameter.metavar.endswith("...")
        return parameter.metavar + ("..." if is_repeated else "")
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    return f"{flags} {parameter.metavar or '{' + ','.join(choices(hint)) + '}'}"


def choices(hint):
    """The texts of a `Literal`, which may be in a union with `None`."""
    if isinstance(hint, str):
        return [hint]
    return [choice for part in typing.get_args(hint) for choice in choices(part)]


def default(parameter):
    if parameter.required:
        return "required"
    has_none = parameter.default in (None, "") or parameter.default is False
    return "" if has_none else f"`{parameter.default}`"


if __name__ == "__main__":
    written = pages()
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file_name, text in written.items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
