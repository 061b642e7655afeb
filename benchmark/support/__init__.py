"""Tools that know nothing of cells: files, the terminal, ranks and lettering."""
