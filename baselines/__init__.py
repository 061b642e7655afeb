"""The place for the methods that DELTA is compared with, one file each. It holds none at present."""
