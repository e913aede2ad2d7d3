"""The Zarr store, and the readers that feed it."""
