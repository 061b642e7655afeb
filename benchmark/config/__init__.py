"""What a command's settings refer to, resolved without torch."""
