"""The built site, served on localhost and read in headless Chromium."""

import ast
import html
import json
import os
import re
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urldefrag

import matplotlib.pyplot as plt
import pytest
from playwright.sync_api import sync_playwright

from stablecp._pages import SLOW

ROOT = Path(__file__).resolve().parents[1]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]  # no other host is reached
PHONE, DESKTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}
NOTEBOOKS = [path for path in (ROOT / "nbs").rglob("*.ipynb") if "checkpoint" not in path.stem]

READ_PAGE = r"""() => {
    const all = (selector, root = document) => [...root.querySelectorAll(selector)];
    all("details").forEach(fold => fold.open = true);
    const main = document.querySelector("main"), prose = main.cloneNode(true);
    all("pre, code, math, script, style", prose).forEach(node => node.remove());
    return {
        links: all("a[href]").map(link => link.href),
        ids: all("[id]").map(node => node.id),
        tex: prose.textContent.match(/\$\$|\$\S[^$\n]*\$|\\[a-zA-Z]{2,}|\\[(\[]/g) || [],
        text: main.textContent.replace(/\s+/g, " "),
        figures: all("img", main).length,
        broken: all("img", main).filter(img => !img.naturalWidth || !img.alt).map(img => img.src),
        hidden: all("table", main).filter(t => t.scrollWidth > t.clientWidth + 1).length,
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    };
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    """Lets the browser keep the scripts that all pages share, and lists the files not found."""

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()

    def send_error(self, *arguments):
        if not self.path.endswith("favicon.ico"):
            self.server.faults.append(f"not found: {self.path}")
        super().send_error(*arguments)

    def log_message(self, *arguments):
        pass


def unavailable(reason):
    (pytest.fail if os.environ.get("STABLECP_REQUIRE_SITE") else pytest.skip)(reason)


@pytest.fixture
def chromium():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        unavailable("no chromium on PATH: install it, or name a browser in $CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser.new_page(viewport=PHONE)
        browser.close()


def contents(notebook):
    """Give a notebook's number of figures, and a run of plain words from each cell of text."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    sources = [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    texts = [re.sub(r"(?s)<!--.*?-->", "", text) for kind, text in sources if kind == "markdown"]
    phrases = [phrase for text in texts for phrase in re.findall(r"(?: [a-z]+){5} ", text)[-1:]]
    return sum(text.count("#| fig-alt:") for kind, text in sources if kind == "code"), phrases


def find_faults(tab, folder, expected):
    """List what is wrong with the pages in `folder`, given the `contents` expected of each."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    base, faults, pages = f"http://127.0.0.1:{server.server_port}/", [], {}
    server.faults = faults

    def note_failure(request):
        if not request.url.startswith(base):
            faults.append(f"needs the network: {request.url}")

    tab.on("requestfailed", note_failure)
    tab.on("pageerror", lambda error: faults.append(f"script error in {tab.url}: {error}"))
    try:
        for name in expected:
            if tab.goto(base + name).ok:
                pages[name] = tab.evaluate(READ_PAGE)
                if pages[name]["hidden"]:  # a table may scroll on a phone, but not on a desktop
                    tab.set_viewport_size(DESKTOP)
                    if tab.evaluate(READ_PAGE)["hidden"]:
                        faults.append(f"a table hides a column in {name}")
                    tab.set_viewport_size(PHONE)
    finally:
        server.shutdown()
        server.server_close()

    for name, page in pages.items():
        figures, phrases = expected[name]
        faults += [f"lost text in {name}:{text}" for text in phrases if text not in page["text"]]
        faults += [f"raw TeX in {name}: {text}" for text in page["tex"]]
        if page["broken"] or page["figures"] < figures:
            faults.append(f"missing figure or alt text in {name}")
        if page["overflow"] > 0:
            faults.append(f"too wide in {name}: by {page['overflow']} pixels")
        for link in {link for link in page["links"] if link.startswith(base)}:
            target, anchor = urldefrag(unquote(link.removeprefix(base)))
            target = target or "index.html"
            if target not in pages or (anchor and anchor not in pages[target]["ids"]):
                faults.append(f"dead link in {name}: {link.removeprefix(base)}")
    return faults


@pytest.fixture
def site():
    home = ROOT / "_docs/index.html"
    if not home.exists() or any(path.stat().st_mtime > home.stat().st_mtime for path in NOTEBOOKS):
        unavailable("the site is not built, or is older than the notebooks: run `./run site`")
    return home.parent


def page_of(notebook):
    return notebook.relative_to(ROOT / "nbs").with_suffix(".html").as_posix()


def test_site_has_no_faults(site, chromium):
    expected = {page_of(path): contents(path) for path in NOTEBOOKS}
    expected |= {page_of(path): (0, []) for path in (ROOT / "nbs/reference").glob("*.qmd")}
    faults = find_faults(chromium, site, expected)
    assert not faults, "\n".join(faults)


def test_the_site_has_its_maths_font_and_finds_methods(site):
    (font,) = re.findall(r'url\("(.+)"\)', (site / "styles.css").read_text(encoding="utf-8"))
    assert b"MATH" in (site / font).read_bytes()[:500]
    entries = json.loads((site / "search.json").read_text(encoding="utf-8"))
    found = [entry["href"] for entry in entries if entry["section"] == "predict_interval"]
    assert "reference/StableConformalRegressor.html#predict_interval" in found


def statements(sources):
    return [ast.dump(node) for source in sources for node in ast.parse(source).body]


def is_already_run(blocks, notebook):
    """Tell whether a page's code is just how its notebook begins, which nbdev-test has run."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    run, shown = statements(text for text in sources if "#| slow" not in text), statements(blocks)
    return shown == run[: len(shown)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", sorted(map(page_of, NOTEBOOKS)))
def test_the_code_on_a_page_runs_when_copied_in_order(site, page, monkeypatch):
    text = (site / page).read_text(encoding="utf-8")
    blocks = re.findall(r'(?s)<pre class="sourceCode python.*?>(.*?)</pre>', text)
    blocks = [html.unescape(re.sub(r"<.*?>", "", block)) for block in blocks if SLOW not in block]
    notebook = (ROOT / "nbs" / page).with_suffix(".ipynb")
    assert blocks or "#| export" not in notebook.read_text(encoding="utf-8")
    if not is_already_run(blocks, notebook):
        monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
        plt.switch_backend("agg")
        for block in blocks:
            exec(compile(block, page, "exec"), vars(module))
        plt.close("all")


def test_a_page_that_skips_a_cell_is_run_again():
    notebook = ROOT / "nbs/why.ipynb"
    assert is_already_run(["import numpy as np"], notebook)
    assert not is_already_run(["rng = np.random.default_rng(0)"], notebook)


def test_each_kind_of_fault_is_found(chromium, tmp_path):
    (tmp_path / "index.html").write_text(
        r"""<main><a href="gone.html">a</a> <a href="#nowhere">b</a> $x \tag{1}$
        <img src="gone.png" alt="c"> <p style="width: 900px">d</p></main>
        <script>/* This same server, under a name that the browser may not resolve. */
        document.write(`<link rel="stylesheet" href="//localhost:${location.port}/">`)</script>"""
    )
    faults = find_faults(chromium, tmp_path, {"index.html": (1, ["absent"])})
    kinds = "dead,dead,lost text,missing figure,needs,not found,raw TeX,too wide".split(",")
    assert all(map(str.startswith, sorted(faults), kinds)) and len(faults) == len(kinds), faults
