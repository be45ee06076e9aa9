"""Users' own tables: CSV, TSV, Parquet and xlsx. Start reading at module.py."""
