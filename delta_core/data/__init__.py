"""What methods are given to work on."""
