"""What each layer and neuron computes, as `ScratchMLP.layer_outputs` reports it."""
