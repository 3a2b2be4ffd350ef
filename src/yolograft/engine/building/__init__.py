"""From a graph to a network: what each name means, building each row, and folding the result."""
