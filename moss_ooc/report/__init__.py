"""One HTML page that can be sent to a colleague, with its tables beside it."""

from typing import Any

__all__ = ["check_destination", "write_report"]


def __getattr__(name: str) -> Any:
    # On first use, because the summaries and `tables` must not cost the import of Matplotlib.
    if name == "write_report":
        from moss_ooc.report.writing import write_report

        return write_report
    if name == "check_destination":
        from moss_ooc.report.destination import check_destination

        return check_destination
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
