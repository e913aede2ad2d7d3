"""Matrices in text files and spreadsheets."""

from moss_ooc.lazy import exports

__all__, __getattr__, __dir__ = exports(__name__, {"TextFormat": "format", "open_text": "opening", "peek": "opening"})
