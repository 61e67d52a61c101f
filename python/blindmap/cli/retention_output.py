"""A retention analysis in the terminal."""

from blindmap.cli.output import print_blocks
from blindmap.metrics import Analysis
from blindmap.report import tables
from blindmap.report.findings import describe_sample, retention_findings, sample_advice
from blindmap.report.review import review_tables


def print_analysis(analysis: Analysis) -> None:
    """The tables, then the findings, which so stay on the screen. Warnings are the caller's to log."""
    kinds = (
        tables.retention_tables,
        tables.drift_tables,
        tables.gap_tables,
        tables.overlap_tables,
        tables.bin_tables,
        review_tables,
    )
    print_blocks(describe_sample(analysis), *(table for kind in kinds for table in kind(analysis)))
    print_blocks(
        "\nFindings", *(f"- {each}" for each in retention_findings(analysis) + sample_advice(analysis))
    )
