"""TensorBoard's view inside a trial: histograms, pictures and predictions."""
