"""The most that an import takes on. docs/own_data.md states the same."""

MOST_IMAGES = 1_000_000
MOST_CLASSES = 1_000
MOST_PIXELS = 80_000_000  # of one file
MOST_TABLE_BYTES = 250_000_000
MOST_ARRAY_BYTES = 8_000_000_000  # of the converted images, counted in colour
