"""TensorBoard for comparing trials: what `mlplab board` serves, and the means stored for it."""
