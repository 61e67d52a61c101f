"""For MkDocs: the README is the front page, linked sources are copied in, and api.md is filled in."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
# The manual is also read in the repository, where its links may leave docs/.
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: Any) -> Files:
    pages = (page.content_string for page in files.documentation_pages())
    for name in sorted({name for page in pages for name in OUTSIDE.findall(page)}):
        source = ROOT / name
        if source.is_dir():
            text = "\n".join(
                f"# {file.name}\n{file.read_text('utf-8')}" for file in sorted(source.glob("*.*"))
            )
        else:
            text = source.read_text("utf-8")
        files.append(File.generated(config, f"source/{name}.txt", content=text))
    readme = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changelog))
    files.append(File.generated(config, "index.md", content=readme))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "api.md":
        files = (file for pattern in ("*.py", "*.pyi") for file in (ROOT / "python").rglob(pattern))
        public = (file for file in files if re.search(r"^__all__ =", file.read_text("utf-8"), re.MULTILINE))
        names = (".".join(file.relative_to(ROOT / "python").with_suffix("").parts) for file in public)
        markdown += "".join(f"\n::: {name}\n" for name in sorted(n.removesuffix(".__init__") for n in names))
    return OUTSIDE.sub(r"](source/\1.txt)", markdown)
