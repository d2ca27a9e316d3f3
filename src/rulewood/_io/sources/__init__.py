"""Paths, folders, Parquet files and frames."""
