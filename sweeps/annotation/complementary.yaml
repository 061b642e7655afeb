# Each label names a class that the image is not (Ishida et al., 2017), so all the others are
# candidates.

label: Complementary
position: 13
kind: ambiguous
_target_: delta_core.corruptions.complementary
# Each label rules out this many classes.
count: 1
