"""Plan stacks, run them on workers, and decide what trains next."""
