"""All that touches Hydra: composing jobs, the work of the sweeper and the launchers, its errors."""
