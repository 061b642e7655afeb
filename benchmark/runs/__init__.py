"""A cell's folder and its result file: the only state there is. Nothing here imports torch."""
