"""One pass over tiles as a Dask reduction, its memory plan and its kernels."""
