"""Running one cell: build, train, evaluate, write the result."""
