# For a run that is wanted for its labels or its samples: it computes no metric of samples.
label: none
_target_: benchmark.evaluation.extractors.no_extractor
