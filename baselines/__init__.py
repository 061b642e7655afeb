"""The place for the methods that DELTA is compared with, one file each. There are none yet."""
