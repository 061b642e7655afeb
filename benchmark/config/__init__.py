"""From a command line and YAML files to cells and their cost. Nothing here imports torch."""
