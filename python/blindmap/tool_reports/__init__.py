"""Vitis HLS, Vivado and Yosys reports as typed numbers. A figure that a report does not give is None.

reports = read_reports(Path("my_project"))    # a report file, or a folder to search
overview(reports)["lut"]
"""

from blindmap.tool_reports.files import read_report, read_reports
from blindmap.tool_reports.model import Report
from blindmap.tool_reports.overview import overview

__all__ = ["Report", "overview", "read_report", "read_reports"]
