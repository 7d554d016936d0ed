"""The built site, served on localhost and read in headless Chromium at a phone's width."""

import json
import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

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
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    };
}"""


class QuietHandler(SimpleHTTPRequestHandler):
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
        yield browser.new_page(viewport={"width": 375, "height": 700})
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

    def refuse(route):
        faults.append(f"needs the network: {route.request.url}")
        route.abort()

    def note_failure(response):
        if response.status >= 400 and not response.url.endswith("favicon.ico"):
            faults.append(f"not found: {response.url.removeprefix(base)}")

    tab.route(lambda url: not url.startswith(base), refuse)
    tab.on("response", note_failure)
    tab.on("pageerror", lambda error: faults.append(f"script error in {tab.url}: {error}"))
    try:
        for name in expected:
            if tab.goto(base + name).ok:
                pages[name] = tab.evaluate(READ_PAGE)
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


def test_site_has_no_faults(chromium):
    home = ROOT / "_docs/index.html"
    notebooks = [path for path in (ROOT / "nbs").rglob("*.ipynb") if "checkpoint" not in path.stem]
    if not home.exists() or any(path.stat().st_mtime > home.stat().st_mtime for path in notebooks):
        unavailable("the site is not built, or is older than the notebooks: run `./run site`")
    expected = {
        path.relative_to(ROOT / "nbs").with_suffix(".html").as_posix(): contents(path)
        for path in notebooks
    }
    faults = find_faults(chromium, home.parent, expected)
    assert not faults, "\n".join(faults)


def test_each_kind_of_fault_is_found(chromium, tmp_path):
    (tmp_path / "index.html").write_text(
        r"""<main><a href="gone.html">a</a> <a href="#nowhere">b</a> $x \tag{1}$
        <img src="gone.png" alt="c"> <p style="width: 900px">d</p></main>"""
    )
    faults = find_faults(chromium, tmp_path, {"index.html": (1, ["absent"])})
    kinds = ["dead", "dead", "lost text", "missing figure", "not found", "raw TeX", "too wide"]
    assert all(map(str.startswith, sorted(faults), kinds)) and len(faults) == len(kinds), faults
