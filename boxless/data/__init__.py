"""Dataset readers, rasters, Parquet tables and exports."""
