"""From a command line and YAML files to cells. Nothing here imports torch, so planning is quick."""
