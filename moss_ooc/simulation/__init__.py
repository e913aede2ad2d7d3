"""Blocks with known factors, at any size."""

from moss_ooc.simulation.study import Simulation, simulate

__all__ = ["Simulation", "simulate"]
