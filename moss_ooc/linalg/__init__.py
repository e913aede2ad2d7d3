"""Block Krylov SVD, the sparse iteration and its tuning. Sees operators, never files or Dask."""
