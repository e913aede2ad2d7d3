"""Timings of moss_ooc beside the peers that are installed. Run ``python -m benchmarks --help``."""
