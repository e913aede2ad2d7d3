"""One HTML page that can be sent to a colleague, with its tables beside it."""

from moss_ooc.lazy import exports

__all__, __getattr__, __dir__ = exports(__name__, {"write_report": "writing", "check_destination": "destination"})
