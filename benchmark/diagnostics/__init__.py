"""The work behind the commands `doctor`, `check` and `speed`."""
