"""The two ways of training a stack: `compiled` on a CPU, and `batched` on any device."""
