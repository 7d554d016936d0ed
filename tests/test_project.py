"""The generated files match their notebooks, and the package keeps its shape."""

import ast
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(
    path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts
)
LAYERS = "core tables numerics ranking families wrappers estimators evaluation".split()


def sources(root):
    return {
        path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
        for path in (root / "stablecp").rglob("*.py")
    }


def cells(path):
    return json.loads(path.read_text(encoding="utf-8"))["cells"]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_modules_are_exactly_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    export = "from nbdev.doclinks import nbdev_export; nbdev_export.__wrapped__()"
    done = python("-c", export, cwd=tmp_path, env=os.environ | {"IN_TEST": ""})
    assert done.returncode == 0, done.stderr

    exported, present = sources(tmp_path), sources(ROOT)
    assert present.keys() - exported.keys() == {"stablecp/__main__.py"}, "a module has no notebook"
    stale = [name for name in exported if present.get(name) != exported[name]]
    assert not stale, "run `./run export`"


def test_readme_is_what_its_notebook_gives():
    files = runpy.run_path(str(ROOT / "tools/readme.py"))["render"]()
    stale = [path for path, contents in files.items() if (ROOT / path).read_bytes() != contents]
    assert not stale, "run `./run export`"


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"])
def test_links_in_the_top_pages_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_sidebar_lists_every_notebook_once():
    listed = re.findall(r"[\w/-]+\.ipynb", (ROOT / "_quarto.yml").read_text(encoding="utf-8"))
    assert sorted(listed) == sorted(path.relative_to(ROOT / "nbs").as_posix() for path in NOTEBOOKS)


def test_notebooks_have_a_title_and_keep_their_outputs():
    faults = []
    for path in NOTEBOOKS:
        if not "".join(cells(path)[0]["source"]).startswith("# "):
            faults.append(f"{path.name} has no title")
        for cell in cells(path):
            source, outputs = "".join(cell["source"]), cell.get("outputs", [])
            drawn = any("image/png" in output.get("data", {}) for output in outputs)
            if cell["cell_type"] == "code" and drawn != source.count("#| fig-alt:"):
                faults.append(f"{path.name} has a picture with no fig-alt, or one never drawn")
            if any(output["output_type"] == "error" for output in outputs):
                faults.append(f"{path.name} keeps an error")
    assert faults == []


def test_reference_lists_every_page_with_every_public_name():
    pages = dict(runpy.run_path(str(ROOT / "tools/reference.py"))["pages"]())
    index = (ROOT / "nbs/reference.ipynb").read_text("utf-8")
    assert set(re.findall(r"reference/([\w.]+)\.qmd", index)) == pages.keys()
    assert "## predict_interval" in pages["StableConformalRegressor"]
    for module in ["stablecp.core", "stablecp.evaluation", "stablecp.plots"]:
        assert {f"## {name}" for name in import_module(module).__all__} <= set(pages[module])


def test_stored_outputs_hold_no_progress_bars_or_machine_paths():
    litter = re.compile(r"\d%\||site-packages|/(tmp|home|work|Users)/")
    texts = (
        (path.name, "".join(output.get("text") or output.get("data", {}).get("text/plain", "")))
        for path in NOTEBOOKS
        for cell in cells(path)
        for output in cell.get("outputs", [])
    )
    assert [name for name, text in texts if litter.search(text)] == []


def test_no_cell_is_too_long_to_read():
    sizes = [(len(cell["source"]), path.name) for path in NOTEBOOKS for cell in cells(path)]
    assert [size for size in sizes if size[0] > 200] == []


def test_function_bodies_hold_no_small_constants():
    """Each margin for rounding has a name and a reason, so that it can be audited."""
    found = [
        f"{path}:{node.lineno}"
        for path, text in sources(ROOT).items()
        for function in ast.walk(ast.parse(text))
        if isinstance(function, ast.FunctionDef)
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant)
        and isinstance(node.value, float)
        and 0 < node.value < 1e-3
    ]
    assert found == []


def test_the_description_for_pypi_links_to_no_file(monkeypatch):
    options = {}
    monkeypatch.setitem(
        sys.modules, "setuptools", SimpleNamespace(setup=options.update, find_packages=dict)
    )
    runpy.run_path(str(ROOT / "setup.py"))
    assert "StableConformalRegressor" in options["long_description"]
    assert re.findall(r"\]\((?!https://)", options["long_description"]) == []


def import_graph():
    graph = {}
    for path, text in sources(ROOT).items():
        module = path.removesuffix(".py").replace("/", ".")
        imported = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                name = "." * node.level + (node.module or "")
                imported.add(resolve_name(name, module.rpartition(".")[0]))
        graph[module] = {name for name in imported if name.split(".")[0] == "stablecp"}
    return graph


def test_imports_point_one_way():
    def height(module):
        layer = module.removeprefix("stablecp.").split(".")[0]
        return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)

    graph = import_graph()
    assert "stablecp.core.quantiles" in graph["stablecp.core.conformity"]
    assert [(a, b) for a in graph for b in graph[a] if height(b) > height(a)] == []
    TopologicalSorter(graph).prepare()  # raises on a cycle


def test_import_loads_no_plotting_or_development_tools():
    loaded = python("-c", "import stablecp, sys; print(*sys.modules)", check=True).stdout.split()
    assert not {"matplotlib", "nbdev", "fastcore", "dask", "cvxpy", "mapie"} & set(loaded)


def test_main_job_prints_intervals_and_a_comparison(tmp_path):
    printed = python("-m", "stablecp", "--shuffles", "3", cwd=tmp_path, check=True).stdout
    rows = re.findall(r"(?m)^ *(\S+) +(\S+) +(\S+) +\S+ +(?:covered|missed)$", printed)
    assert len(rows) == 5
    assert all(float(lower) < float(middle) < float(upper) for middle, lower, upper in rows)
    assert all(word in printed.lower() for word in ["coverage", "width", "stable", "split"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--confidence-level", "90"], "between 0 and 1"), (["--shuffles", "0"], "at least 2")],
)
def test_main_job_names_a_bad_option(arguments, cause, capsys):
    from stablecp._demo import main

    with pytest.raises(SystemExit):
        main(arguments)
    assert cause in capsys.readouterr().err
