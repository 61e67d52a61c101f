"""One self-contained HTML page: findings first, then sections of paragraphs, tables and figures.

    from blindmap.report import Page, Plot, Section, Table, write_page
    from blindmap.report.figures import drawing, new_figure, plain
    from blindmap.report.findings import retention_findings
    from blindmap.report.retention import retention_page, retention_sections

Importing this package loads neither matplotlib nor Jinja2, so the terminal can share its tables.
"""

from blindmap.report.page import Page, Plot, Section, Table, write_page

__all__ = ["Page", "Plot", "Section", "Table", "write_page"]
