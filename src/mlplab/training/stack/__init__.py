"""Many MLPs as one set of tensors, with a hand-written backward pass. No Lightning here."""
