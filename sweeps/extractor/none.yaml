# Samples are drawn but not scored. Use it when you want only a run's labels or samples. A run on
# your own labels falls back to it, with a warning, if the profile's Inception cannot be downloaded.

label: none
_target_: benchmark.evaluation.extractors.no_extractor
