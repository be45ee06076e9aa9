"""Which trials a sweep trains, and how far."""

from mlplab.config.search import SearchConfig
from mlplab.config.space import Space
from mlplab.sweeps.search.base import Search
from mlplab.sweeps.search.halving import Halving
from mlplab.sweeps.search.sampling import Sampling

_SEARCHES = {"grid": Search, "halving": Halving, "random": Sampling, "tpe": Sampling}


def make_search(config: SearchConfig, space: Space | None = None) -> Search:
    return _SEARCHES[config.name](config, space)
