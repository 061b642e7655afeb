"""A cell's folder, with its result file, lock and status. Nothing here imports torch."""
