"""Matrices in text files and spreadsheets."""

from moss_ooc.blocks.text.format import TextFormat
from moss_ooc.blocks.text.opening import open_text, peek

__all__ = ["TextFormat", "open_text", "peek"]
