"""Write README.md and its picture from nbs/index.ipynb.

Unlike nbdev-readme, this needs no Quarto, and its links to notebooks work in the repository.
"""

import base64
import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PICTURE = ".github/readme.png"
NOTICE = "<!-- Written by `./run export` from nbs/index.ipynb. Edit that notebook. -->"


def render() -> dict[str, bytes]:
    """Give the contents of each file, by its path from the top of the repository."""
    notebook = json.loads((ROOT / "nbs/index.ipynb").read_text(encoding="utf-8"))
    files, parts = {}, [NOTICE]
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(re.sub(r"\]\((?!https?:|#)", "](nbs/", source))
            continue
        options = dict(re.findall(r"(?m)^#\| ([\w-]+):? ?(.*)", source))
        if "hide" in options:
            continue
        if options.get("echo") != "false":
            code = re.sub(r"(?m)^#\|.*\n", "", source)
            parts.append(f"```python\n{code}\n```")
        for output in cell["outputs"]:
            data = output.get("data", {})
            if "image/png" in data:
                files[PICTURE] = base64.b64decode("".join(data["image/png"]))
                parts.append(f"![{options['fig-alt']}]({PICTURE})")
            else:
                text = "".join(output.get("text") or data["text/plain"])
                parts.append(f"```text\n{text.rstrip()}\n```")
    return files | {"README.md": ("\n\n".join(parts) + "\n").encode()}


if __name__ == "__main__":
    for path, contents in render().items():
        (ROOT / path).write_bytes(contents)
