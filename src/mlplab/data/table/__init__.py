"""Users' own tables: CSV, TSV, Parquet and xlsx."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"module": ["Table"], "recorded": ["encode"]}
)
