"""For MkDocs: the pages at the top and the notebooks join the manual, and linked sources are copied in."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
# The manual is also read in the repository, where its links may leave docs/.
SOURCE = re.compile(r"\]\(\.\./((?:models|hls|firmware|python|examples)/[^)#]+)\)")


def _notebook(file: Path) -> Iterator[str]:
    for cell in json.loads(file.read_text("utf-8"))["cells"]:
        text = "".join(cell["source"])
        yield f"```python\n{text}\n```" if cell["cell_type"] == "code" else text
        for output in cell.get("outputs", ()):
            data = output.get("data", {"text/plain": output.get("text")})
            if "image/png" in data:
                yield f"![](data:image/png;base64,{data['image/png'].strip()})"
            else:
                yield f"```text\n{''.join(data['text/plain'])}\n```"


def on_files(files: Files, config: Any) -> Files:
    pages = (page.content_string for page in files.documentation_pages())
    for name in sorted({name for page in pages for name in SOURCE.findall(page)}):
        source = ROOT / name
        if source.is_dir():
            text = "\n".join(
                f"# {file.name}\n{file.read_text('utf-8')}" for file in sorted(source.glob("*.*"))
            )
        else:
            text = source.read_text("utf-8")
        files.append(File.generated(config, f"source/{name}.txt", content=text))
    for name, page in TOP_PAGES.items():
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    for notebook in (ROOT / "docs").rglob("*.ipynb"):
        page = notebook.relative_to(ROOT / "docs").with_suffix(".md").as_posix()
        files.append(File.generated(config, page, content="\n\n".join(_notebook(notebook))))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = markdown.replace(".ipynb)", ".md)").replace("](../CONTRIBUTING.md)", "](CONTRIBUTING.md)")
    return SOURCE.sub(r"](source/\1.txt)", markdown)
