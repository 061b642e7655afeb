# Samples that are latents are compared with real images in the space itself. The methods have
# trained in that space, so its distances cannot be compared with FID, or between spaces.

label: space
_target_: benchmark.evaluation.extractors.space_extractor
