"""One page, needing nothing but itself, on what a run found."""
