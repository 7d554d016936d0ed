"""Write the API reference, a page for each public class and module, from the docstrings.

griffe parses them. The pages go in nbs/reference/, afresh at each build of the site.
"""

import inspect
import re
import shutil
from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe

import stablecp

FOLDER = Path(__file__).resolve().parents[1] / "nbs" / "reference"
MODULES = ["stablecp.evaluation", "stablecp.plots", "stablecp.core"]


def prose(text: Any) -> str:
    """Keep the signs of a formula from being read as markup, outside code."""
    parts = re.split(r"(?m)((?<=\n\n)    .*(?:\n    .*)*|`+[^`]+`+)", str(text))
    parts[::2] = [re.sub(r"([*^|~<@$])", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def entry(items: list[Any]) -> str:
    """Lay out the parameters, attributes, results or exceptions that share a description."""
    item = items[0]
    name = ", ".join(f"`{each.name}`" for each in items if getattr(each, "name", ""))
    kind = f"<i>{prose(item.annotation)}</i>" if item.annotation else ""
    meaning = prose(item.description).replace("\n", "\n  ")
    return f"- {name} {kind}".rstrip() + (f"\\\n  {meaning}" if meaning.strip() else "")


def described(symbol: Any) -> Iterator[str]:
    """Yield the parts of a docstring as Markdown."""
    for section in griffe.Docstring(inspect.getdoc(symbol) or "").parse("numpy", warnings=False):
        if isinstance(section.value, str):
            yield prose(section.value)
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"**{section.title}**\n\n{prose(section.value.description)}"
        else:
            runs = groupby(section.value, lambda item: (item.annotation, item.description))
            entries = "\n".join(entry(list(run)) for _, run in runs)
            yield f"**{section.kind.value.title()}**"
            yield f'<div class="entries">\n\n{entries}\n\n</div>'


def documented(symbol: Any, name: str) -> list[str]:
    """Give a signature, with no annotations, and then the docstring."""
    parameters = inspect.signature(symbol).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    code = f"```python\n{name}{inspect.Signature(kept)}\n```"
    return [f'<div class="signature">\n\n{code}\n\n</div>', *described(symbol)]


def methods(symbol: type) -> dict[str, Any]:
    """Give the public methods that stablecp defines, inherited ones too."""
    found = inspect.getmembers(symbol, inspect.isfunction)
    return {n: f for n, f in found if n[0] != "_" and f.__module__.startswith("stablecp")}


def source_link(symbol: Any) -> str:
    """Link the notebook that defines a symbol. A public class's `__module__` does not name it."""
    package = Path(stablecp.__file__).parent
    if inspect.isclass(symbol):
        definition = re.compile(rf"(?m)^class {symbol.__name__}\b")
        (path,) = (p for p in package.rglob("*.py") if definition.search(p.read_text("utf-8")))
    else:
        path = Path(inspect.getfile(inspect.unwrap(symbol)))
    return f"[How it works](../{path.relative_to(package).with_suffix('.ipynb').as_posix()})"


def symbol_page(symbol: Any, name: str, level: str) -> list[str]:
    parts = [*documented(symbol, name), source_link(symbol)]
    for method, function in methods(symbol).items() if inspect.isclass(symbol) else ():
        parts += [f"{level} {method}", *documented(function, f"{name}.{method}")]
    return parts


def pages() -> Iterator[tuple[str, list[str]]]:
    """Yield each page's title and its parts."""
    for name in stablecp.__all__:
        yield name, symbol_page(getattr(stablecp, name), name, "##")
    for module in map(import_module, MODULES):
        parts = [prose(module.__doc__)]
        for name in sorted(module.__all__, key=str.lower):
            parts += [f"## {name}", *symbol_page(getattr(module, name), name, "###")]
        yield module.__name__, parts


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for title, parts in pages():
        text = "\n\n".join([f'---\ntitle: "{title}"\n---', *parts])
        (FOLDER / f"{title}.qmd").write_text(text + "\n", encoding="utf-8")
