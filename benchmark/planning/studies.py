"""What the two studies of the diffusion classifier try. Their cost is counted from these too."""

CHEN_LEVELS = 124
ADAPTIVE_LEVELS = 64  # at most
ADAPTIVE_COST = 6  # in levels for every class. It depends on the data, so this is a guess
LEVEL_COUNTS = (1, 2, 4, 8, 16, 32)  # Figure 1(a)
INPUT_SIGMAS = (0.0, 0.5, 1.0)
SCHEDULES = ("uniform", "equal_mass")
SINGLE_LEVELS = 21  # Figure 1(b), over the sampler's whole range
FIGURE_IMAGES = 2000  # unless evaluation.accuracy_images says otherwise


def levels_tried(study: str | None, noise_levels: int) -> int:
    """For each class of each image."""
    if study == "schedules":
        return CHEN_LEVELS + noise_levels + ADAPTIVE_COST
    if study == "noise_levels":
        curves = len(SCHEDULES) * len(INPUT_SIGMAS) * sum(LEVEL_COUNTS)
        return curves + SINGLE_LEVELS + noise_levels + 2
    return noise_levels
