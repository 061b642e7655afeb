"""What a reader must know to trust a table: its budget, its protocol, and where runs differ.

A table has one list of notes, with the essential ones first. Its files give them all in full. The
terminal and the float for a paper give as many brief forms as fit three lines.
"""

import statistics
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from benchmark.config.cell import stages_in
from benchmark.config.hub import TRAINED_ON, short_name
from benchmark.config.reduction import HOURS
from benchmark.reporting.columns import OF_SAMPLES, OVER_TYPICAL
from benchmark.reporting.latex_escapes import spelt_out
from benchmark.reporting.paper_numbers import quotes
from benchmark.reporting.results import LAMBDA, Run, grouped
from benchmark.support.lettering import names_key

Protocol: TypeAlias = dict[str, Any]

MOST_LINES, LINE_CHARACTERS = 3, 80
NAME_CHARACTERS = 20
WORD_CHARACTERS = 36  # A longer word would stick out of a paper's column.
SCORERS = ("extractor_sha256", "judge_sha256")
COPIES = dict.fromkeys(["crop", "crop_half", "crop_black"], "flipped-and-cropped")
COPIES |= {"randaugment": "RandAugment", "autoaugment": "AutoAugment"}
MEANINGS = {  # Each is filled in from the protocol.
    "labels_after": "Labels before and after are the percent of training images whose label is "
    "the true class, as given and as the method trains on it.",
    "accuracy": "Accuracy is on {accuracy_images:,} {split} images.",
    "classifier_accuracy": "The classifier's accuracy is that of a method's first stage, which "
    "relabels.",
    "sample_accuracy": "Accuracy from samples is that of a linear classifier that is trained on "
    "the samples alone.",
    "likelihood": "The log-likelihood is the mean over the held-out images' weak labels.",
    "agreement": "Agreement is with the given labels of {accuracy_images:,} test images, which may "
    "be wrong.",
}


@dataclass(frozen=True)
class Note:
    """A fact about a table. One that has no brief form never enters a short caption."""

    text: str
    brief: str = ""
    essential: bool = False

    @property
    def is_vital(self) -> bool:
        """A ranking of methods must not be shown without it."""
        return self.essential or self.text.startswith("WARNING")


def notes(runs: Sequence[Run], metrics: Collection[str], paper: int | None = None) -> list[Note]:
    """`paper` is the number of the paper's table that is quoted beside the runs."""
    # Where some labels change the set of images, the notes describe the usual set.
    counts = Counter(map(_images_of, runs))
    by_count = sorted(runs, key=lambda run: counts[_images_of(run)])
    protocol = {key: value for run in by_count for key, value in run.protocol.items()}
    essentials = [
        budget(runs),
        *_features(runs, metrics, protocol),
        *rendering(runs),
        *_marks(runs),
    ]
    essentials += [*_quoted(runs, paper), *_averaging(runs, metrics)]
    found = [*(replace(note, essential=True) for note in essentials), *_faults(runs)]
    if metrics and len({run.name("method") for run in runs}) > 1:
        found.append(Note("Bold marks the best mean.", "Best in bold."))
    found += _samples(runs, metrics, protocol) if OF_SAMPLES.intersection(metrics) else []
    found += _timing(runs) if "minutes" in metrics else []
    found += _training(runs, protocol)
    found += [Note(text.format(**protocol)) for name, text in MEANINGS.items() if name in metrics]
    if any(map(_images_of, runs)):
        found.append(Note("Open sets and long tails have other images, and scores of their own."))
    remarks = _distinct(run.display["method"].get("remark") for run in runs)
    return found + [Note(text) for text in (*gaps(runs), *picture_keys(runs), *remarks)]


def _images_of(run: Run) -> tuple[Any, ...]:
    return tuple(filter(None, map(run.settings["annotation"].get, ("stray_share", "imbalance"))))


def short_caption(found: Sequence[Note], openings: Sequence[str] = ()) -> str:
    """Open with the first of `openings` that leaves room for the essential notes."""

    def fits(*sentences: str) -> bool:
        text = spelt_out(" ".join(sentences))
        return len(wrapped(text)) <= MOST_LINES and max(map(len, text.split())) <= WORD_CHARACTERS

    essentials = dict.fromkeys(note.brief for note in found if note.essential)
    kept = [opening for opening in openings if fits(opening, *essentials)][:1]
    for brief in dict.fromkeys(note.brief for note in found if note.brief):
        kept += [brief] if fits(*kept, brief) else []
    return " ".join(kept)


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, LINE_CHARACTERS, break_on_hyphens=False)


def clipped(name: str) -> str:
    """A user's name can be of any length, and must not crowd out the rest of a short caption."""
    text = spelt_out(name)
    return name if len(text) <= NAME_CHARACTERS else f"{text[: NAME_CHARACTERS - 1]}…"


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, texts)))


def span(values: Collection[float], form: str = "{:,}") -> str:
    return " to ".join(dict.fromkeys(form.format(x) for x in (min(values), max(values))))


def seed_counts(runs: Sequence[Run]) -> list[int]:
    """Count the finished seeds of each row that has any."""
    return list(Counter(run.row_id for run in runs if run.state == "done").values())


def usual_seeds(runs: Sequence[Run]) -> int:
    return max(statistics.multimode(seed_counts(runs)), default=0)


def gaps(runs: Sequence[Run]) -> list[str]:
    """Say which metrics could not be computed, and what they need."""
    return list(dict.fromkeys(x for run in runs for x in run.protocol.get("not_computed", ())))


def picture_keys(runs: Sequence[Run]) -> list[str]:
    return _distinct(names_key(run.classes) for run in runs)


def budget(runs: Sequence[Run]) -> Note:
    """A method that is fitted in one go has no budget to speak of."""

    def steps(run: Run) -> str:
        return f"{run.settings['steps']:,} steps of {run.settings['batch_size']}"

    first, trained = runs[0], [x for x in runs if not x.display["method"].get("at_once")]
    runs = [run for run in runs if not run.is_from_elsewhere]  # Their budget is not known.
    pixels = "{resolution}x{resolution} images".format_map(first.settings)
    said = f"Features of {first.space['dims']} components" if first.space else pixels
    if len(budgets := set(map(steps, trained))) == 1:
        said += f", {budgets.pop()}"
    else:
        said += "".join([f", {steps(run)}" for run in runs if not run.table_budget][:1])
        own = grouped((run for run in trained if run.table_budget), steps)
        listed = [f"{', '.join(sorted({x.method_label for x in own[key]}))} {key}" for key in own]
        said += f". With their own budgets: {'; '.join(sorted(listed))}" if own else ""
    brief = f"Profile {clipped(first.profile)}"
    if hours := first.overrides.get(HOURS):
        said = f"A reduced experiment of {hours:g} hours, the same time for each cell. {said}"
        brief += f", reduced to {hours:g} hours"
    elif any(x.table_changes or x.is_variant for x in runs):
        brief += " with changed settings"
    brief += f", {span([run.settings['steps'] for run in trained])} steps" if trained else ""
    return Note(f"{said}.", brief + (", a subset." if any(map(_is_subset, runs)) else "."))


def _is_subset(run: Run) -> bool:
    dataset = run.settings["dataset"]
    return bool(run.subset or dataset.get("train_images") or dataset.get("test_images"))


def _features(runs: Sequence[Run], metrics: Collection[str], protocol: Protocol) -> Iterator[Note]:
    first, has_samples = runs[0], not OF_SAMPLES.isdisjoint(metrics)
    if first.space:
        said = f"The methods saw features of the pretrained {first.encoder}, not pixels"
        if has_samples and first.scored_in_space:
            said += ", and their samples were scored in them. FD is the Frechet distance in these "
            said += "features, not in Inception's"
        yield Note(f"{said}.", f"In pretrained {clipped(first.encoder.split('/')[-1])} features.")
    elif autoencoder := first.settings.get("autoencoder"):
        said = f"The methods saw the latents of the pretrained {short_name(autoencoder)}."
        yield Note(said, "In a pretrained autoencoder's latents.")
    if first.scored_in_space:
        return
    if has_samples and first.extractor == "inception":
        mode = first.settings["evaluation"]["extractor"]["mode"]
        weights = protocol["extractor_sha256"][:8]
        said = f"Inception is in clean-fid's mode {mode}, with the weights {weights}."
        yield Note(said, "Scored in Inception features.")
    elif has_samples:
        said = "FD (Frechet distance) is not Inception's, unlike the paper's FID."
        if any("is" in run.metrics for run in runs):
            said = "FD (Frechet distance) and IS are not Inception's, unlike the paper's."
        yield Note(said, f"Scored in {clipped(first.extractor)} features, not Inception's.")


def rendering(runs: Sequence[Run]) -> Iterator[Note]:
    """Say what drew the pictures of features, since it sets a ceiling on their scores."""
    for how in {repr(x): x for run in runs if (x := run.protocol.get("renderer"))}.values():
        uses = _uses(how["pretrained"], " and ")
        yield Note(
            "A renderer drew the images from the sampled features. It was trained without labels, "
            f"for {how['steps']:,} steps of {how['batch_size']}, and {uses} "
            "Its scores on real images' features are about the best that a method can get.",
            "Drawn by a renderer.",
        )
    for which in {run.protocol.get("conditions") for run in runs} - {None}:
        yield Note(f"The renderer drew the features of {which} images.", f"From {which} features.")


def _uses(models: Sequence[str], joint: str = " or ") -> str:
    said = f"uses pretrained {joint.join(models)}."
    for model in filter(TRAINED_ON.get, models):
        said += f" {model} has seen {TRAINED_ON[model]}'s training images, without labels."
    return said


def _averaging(runs: Sequence[Run], metrics: Collection[str]) -> Iterator[Note]:
    # Each dataset has a judge of its own, so only the runs on one dataset must agree.
    scorers = {(x.name("dataset"), key, x.protocol.get(key)) for x in runs for key in SCORERS}
    copies = Counter((dataset, key) for dataset, key, digest in scorers if digest)
    if OF_SAMPLES.intersection(metrics) and max(copies.values(), default=0) > 1:
        said = "WARNING: these runs were scored with different copies of the extractor or judge."
        yield Note(said, "WARNING: scorers differ.")
    usual = usual_seeds(runs)
    brief = f"Mean ± SD of {usual} seeds." if usual > 1 else "One seed."
    if len(set(seed_counts(runs))) > 1:
        brief = f"Mean ± SD of n seeds ({usual} unless shown)."
    if metrics:
        yield Note("Means over n seeds, with the sample standard deviation if n > 1.", brief)


def _marks(runs: Sequence[Run]) -> Iterator[Note]:
    given = {run.method_label: run.side_information for run in runs if run.side_information}
    for label, what in sorted(given.items()):
        yield Note(f"{label} is given {what}.", "*Given side information.")
    if any(run.is_from_elsewhere for run in runs):
        said = "‡ Only scored here: its samples or predictions were made by other code."
        yield Note(said, "‡Scored, not run here.")
    if models := sorted({model for run in runs for model in run.pretrained}):
        yield Note(f"† Not in the paper, and not ranked with it: {_uses(models)}", "†Pretrained.")


def _quoted(runs: Sequence[Run], paper: int | None) -> Iterator[Note]:
    comparable = [run.repeats_the_paper for run in runs if quotes(paper, run)]
    if runs[0].scored_in_space:
        said = "They come from pixels and other scorers, and cannot be compared with ours."
    elif any(comparable):
        said = "A difference is ours less the paper's."
    else:
        said = "They are from another experiment than ours, so no differences are shown."
    if comparable:
        brief = f"Quoted: the DELTA paper's{'' if all(comparable) else ', not comparable'}."
        yield Note(f"Quoted lines are the paper's own numbers. {said}", brief)


def _faults(runs: Sequence[Run]) -> Iterator[Note]:
    for run in runs:
        which = f"{run.method_label} ({run.display['annotation']['label']}, seed {run.seed})"
        if collapsed := run.label_review.get("collapsed"):
            said = f"WARNING: {which} almost never chooses {', '.join(collapsed)}."
            yield Note(said, "WARNING: a model almost never chooses some classes.")
    checked = [run for run in runs if "memorisation" in run.protocol]
    for seeds in grouped(checked, lambda run: run.row_id).values():
        which = f"{seeds[0].method_label} ({seeds[0].display['annotation']['label']})"
        copies = [run.protocol["memorisation"].get("copies_percent", 0) for run in seeds]
        if max(copies) >= 1:
            share = span(copies, "{:.0f}")
            said = f"WARNING: {share}% of the samples of {which} copy a training image."
            yield Note(said, "WARNING: some samples copy training images.")


def _samples(runs: Sequence[Run], metrics: Collection[str], p: Protocol) -> Iterator[Note]:
    if how := _unusual_sampling(runs[0].settings["evaluation"]):
        yield Note(f"Samples are drawn with {how}.", f"Drawn with {how}.")
    classwise = "not_computed" not in p or any("cw_fid" in run.metrics for run in runs)
    yield Note(
        f"{p['samples']:,} samples against {p['reference_images']:,} {p['reference']} images, "
        f"k={p['k']}.{' CW is the mean over classes.' if classwise else ''}"
    )
    if classes := p.get("sampled_classes"):
        yield Note(said := f"Only the first {classes} classes were sampled.", said)
    if "consistency" in metrics:
        how_good = f"{p['judge_accuracy']:.1f}% accurate" if "judge_accuracy" in p else "untested"
        if "judge_encoder" in p:
            how_good = f"on {p['judge_encoder']}, {how_good} on {p['judge_tests']:,} real images"
        yield Note(
            "Consistency is the share of samples that a clean-label classifier "
            f"({how_good}) gives the requested class."
        )
    if OVER_TYPICAL.intersection(metrics) and "real_images" in p:
        yield Note(
            "Real test images are scored as if they were samples. A higher density or consistency "
            "suggests over-typical samples. With fewer images, FD is higher and coverage lower."
        )
        yield Note(f"The control has {p['real_images']['samples']:,} real images.")
    if "gaussian" in p:
        yield Note(
            "The control Gaussian is one Gaussian a class, fitted to the true labels. It can beat "
            "real images on FD, so read density and coverage too.",
            "Gaussian: one a class, on true labels.",
        )
    elif runs[0].scored_in_space:
        yield Note("There is no control, since that needs true labels.")
    if checks := [run.protocol["memorisation"] for run in runs if "memorisation" in run.protocol]:
        yield Note(
            "A sample's distance to the nearest training image, over that to the nearest held-out "
            f"one, has a median of at least {min(x['median_ratio'] for x in checks):.2f} in each "
            "run that measured it; a copy has 0."
        )


def _unusual_sampling(evaluation: dict[str, Any]) -> str:
    """Say nothing of the paper's sampler with no guidance."""
    said = [f"{evaluation['sampler_steps']}-step iPNDM"] if evaluation["sampler"] == "ipndm" else []
    if evaluation["guidance"] != 1:
        ends = evaluation.get("guidance_interval")
        levels = f" at sigma {ends[0]:g} to {ends[1]:g}" if ends else ""
        said.append(f"guidance {evaluation['guidance']:g}{levels}")
    return " and ".join(said)


def _timing(runs: Sequence[Run]) -> Iterator[Note]:
    levels = next(run.study["levels"] for run in runs if run.study)
    hardware = " or ".join(_distinct(x.hardware.get("gpu") or x.hardware.get("cpu") for x in runs))
    yield Note(
        f"Each seed's schedules classify with one checkpoint, timed in turn on {hardware}. "
        f"Chen et al.'s has {levels['chen']} evenly spaced noise levels, and DELTA's "
        f"{levels['delta']} quantiles.",
        f"Timed on {hardware}.",
    )
    if "adaptive" in levels:
        yield Note(f"Adaptive is not in the paper, and has up to {levels['adaptive']}.")
        yield from map(Note, _distinct(run.declared.timing_remark for run in runs))


def _training(runs: Sequence[Run], protocol: Protocol) -> Iterator[Note]:
    first, methods = runs[0], [run.settings["method"] for run in runs]
    if staged := sorted({run.method_label for run in runs if stages_in(run.settings["method"])}):
        yield Note(f"These train helpers first, on top of that budget: {', '.join(staged)}.")
    networks = [x["network"] for x in methods if isinstance(x.get("network"), dict)]
    if sizes := sorted({f"WRN-{x.get('depth')}-{x['widen']}" for x in networks if "widen" in x}):
        yield Note(f"Classifiers are {' or '.join(sizes)}.")
    yield from _views(runs) if first.space else ()

    counts = [protocol["space"][f"{x}_images"] for x in ("train", "test") if "space" in protocol]
    if first.subset and not counts:
        counts = [sum(first.settings["dataset"]["class_sizes"][x]) for x in ("train", "val")]
    if counts:
        what = "This is a subset of" if _is_subset(first) else "There are"
        others = "test" if first.settings["split"] == "test" else "held-out"
        yield Note(f"{what} {counts[0]:,} training and {counts[1]:,} {others} images.")

    # A label shows only a changed value, and an ablation cannot be read without the usual one.
    ablated = {run.name("method") for run in runs if LAMBDA in run.overrides}
    unchanged = [x for x in runs if x.name("method") in ablated and LAMBDA not in x.overrides]
    if usual := " or ".join(sorted({f"{run.setting(LAMBDA):g}" for run in unchanged})):
        yield Note(f"Eq. 18's lambda, {LAMBDA}, is {usual} unless shown.")
    if len(precisions := _distinct(run.runtime.get("precision") for run in runs)) > 1:
        yield Note(f"Some runs were trained in {' and some in '.join(precisions)}.")
    if any(run.annotators for run in runs):
        yield Note("Labels are the annotators' majority. Only the probe sees each one's votes.")


def _views(runs: Sequence[Run]) -> Iterator[Note]:
    """Features cannot be augmented, so a classifier's views are cached copies of each image."""

    def copies(setting: str) -> str:
        views = {run.settings["method"].get(setting) for run in runs} - {None, "plain"}
        return " or ".join(sorted({COPIES.get(view, view) for view in views}))

    if weak := copies("view"):
        yield Note(f"A classifier's weak view is the image or a cached {weak} copy.")
    if strong := copies("strong_view"):
        yield Note(
            f"A strong view is a cached {strong} copy, with a tenth of its components zeroed."
        )
    plain = [run for run in runs if run.settings["method"].get("view") == "plain"]
    if labels := dict.fromkeys(run.display["method"]["label"] for run in plain):
        yield Note(f"The weak view is the image alone for {', '.join(labels)}.")
