"""Work with other people's code: a cell for it to train on, scoring its output, and submissions."""
