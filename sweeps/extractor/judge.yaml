# A two-layer convolutional classifier with 64 features, trained once on the dataset's true labels
# and cached. It is too weak for photographs. Its distances cannot be compared with FID, or between
# datasets or resolutions.

label: judge
_target_: benchmark.evaluation.extractors.load_judge
