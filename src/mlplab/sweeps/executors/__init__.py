"""Where stacks of trials train."""
