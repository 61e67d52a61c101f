"""Source text from a package's templates/."""

from typing import Any

import jinja2


def render(package: str, template: str, /, **values: Any) -> str:
    """Nothing is escaped, so give only numbers, and names that have been checked."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template(template).render(values)
