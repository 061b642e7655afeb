"""What a reader must know to trust a table: its budget, its protocol, and where runs differ."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from benchmark.config.cell import stages_in
from benchmark.config.hub import TRAINED_ON
from benchmark.reporting.columns import OF_SAMPLES, OVER_TYPICAL
from benchmark.reporting.results import LAMBDA, Run
from benchmark.reporting.spaces import about_gaussian, about_images, about_space
from benchmark.support.lettering import names_key


def caption(runs: Sequence[Run], metric_names: Collection[str]) -> str:
    return " ".join(sentences(runs, metric_names))


def sentences(runs: Sequence[Run], metric_names: Collection[str]) -> list[str]:
    s = runs[0].settings
    p = {key: value for run in runs for key, value in run.protocol.items()}
    parts = [f"{_inputs(runs[0])}{_budgets(runs)}.", *_stages(runs), *_classifiers(runs)]
    parts += about_space(runs, metric_names) + about_images(runs) + _usual_lambda(runs)
    if OF_SAMPLES.intersection(metric_names):
        classwise = "not_computed" not in p or any("cw_fid" in run.metrics for run in runs)
        parts.append(
            f"{p['samples']:,} samples against {p['reference_images']:,} {p['reference']} images, "
            f"k={p['k']}.{' CW is the mean over classes.' if classwise else ''}"
        )
        parts += [f"Samples are drawn with {how}." for how in unusual_sampling(runs[0])]
        if "sampled_classes" in p:
            parts.append(f"Only the first {p['sampled_classes']} classes were sampled.")
        if runs[0].extractor == "inception":
            mode, weights = s["evaluation"]["extractor"].get("mode"), p["extractor_sha256"][:8]
            parts.append(f"Inception is in clean-fid's mode {mode}, with the weights {weights}.")
        elif runs[0].space:
            parts.append("FD is the Frechet distance in these features, not in Inception's.")
        elif any("is" in run.metrics for run in runs):
            parts.append("FD (Frechet distance) and IS are not Inception's, unlike the paper's.")
        else:
            parts.append("FD (Frechet distance) is not Inception's, unlike the paper's FID.")
        if has_mixed_scorers(runs):
            parts.append(
                "WARNING: these runs were scored with different copies of the extractor or judge."
            )
    if "consistency" in metric_names:
        how_good = f"{p['judge_accuracy']:.1f}% accurate" if "judge_accuracy" in p else "untested"
        if "judge_encoder" in p:
            how_good = f"on {p['judge_encoder']}, {how_good} on {p['judge_tests']:,} real images"
        parts.append(
            "Consistency is the share of samples that a clean-label classifier "
            f"({how_good}) gives the requested class."
        )
    if OVER_TYPICAL.intersection(metric_names) and "real_images" in p:
        parts.append(
            "Real test images are scored as if they were samples. A higher density or consistency "
            "suggests over-typical samples. With fewer images, FD is higher and coverage lower."
        )
        parts.append(f"The control has {p['real_images']['samples']:,} real images.")
    if OF_SAMPLES.intersection(metric_names):
        parts += about_gaussian(runs)
    if "labels_after" in metric_names:
        parts.append(
            "Labels before and after are the percent of training images whose label is the true "
            "class, as given and as the method trains on it."
        )
    if "accuracy" in metric_names:
        parts.append(f"Accuracy is on {p['accuracy_images']:,} {p['split']} images.")
    if "classifier_accuracy" in metric_names:
        parts.append("The classifier's accuracy is that of a method's first stage, which relabels.")
    if "likelihood" in metric_names:
        parts.append("The log-likelihood is the mean over the held-out images' weak labels.")
    if "agreement" in metric_names:
        parts.append(
            f"Agreement is with the given labels of {p['accuracy_images']:,} test images, which "
            "may be wrong."
        )
    parts += dict.fromkeys(gap for run in runs for gap in run.protocol.get("not_computed", ()))
    if "minutes" in metric_names:
        parts.append(_timing(runs))
    if len(precisions := sorted({run.precision for run in runs if run.precision})) > 1:
        parts.append(f"Some runs were trained in {' and some in '.join(precisions)}.")
    if metric_names:
        parts.append("Means over n seeds, with the sample standard deviation if n > 1.")
    given = {run.method_label: run.side_information for run in runs}
    parts += [f"{label} is given {what}." for label, what in sorted(given.items()) if what]
    if any(run.annotators for run in runs):
        parts.append("Labels are the annotators' majority. Only the probe sees each one's votes.")
    parts += _pretrained(runs) + _memorisation(runs, metric_names) + _faults(runs)
    parts += picture_keys(runs)
    return parts + sorted({run.display["method"].get("remark") or "" for run in runs} - {""})


def _inputs(run: Run) -> str:
    if run.space:
        return f"Features of {run.space['dims']} components"
    return f"{run.settings['resolution']}x{run.settings['resolution']} images"


def _usual_lambda(runs: Sequence[Run]) -> list[str]:
    """A label shows only a changed value, and an ablation cannot be read without the usual one."""
    changed = {run.name("method") for run in runs if LAMBDA in run.overrides}
    others = [x for x in runs if x.name("method") in changed and LAMBDA not in x.overrides]
    usual = " or ".join(sorted({f"{run.setting(LAMBDA):g}" for run in others}))
    return [f"Eq. 18's lambda, {LAMBDA}, is {usual} unless shown."] if usual else []


def picture_keys(runs: Sequence[Run]) -> list[str]:
    named = [x.study.get("residual_classes") or (x.sample_grid or {}).get("classes") for x in runs]
    return sorted({names_key(classes) for classes in named if classes} - {""})


def unusual_sampling(run: Run) -> list[str]:
    """Nothing if it is the paper's sampler, with no guidance."""
    e, said = run.settings["evaluation"], []
    if e["sampler"] == "ipndm":
        said.append(f"{e['sampler_steps']}-step iPNDM")
    if e["guidance"] != 1:
        ends = e.get("guidance_interval")
        levels = f" at sigma {ends[0]:g} to {ends[1]:g}" if ends else ""
        said.append(f"guidance {e['guidance']:g}{levels}")
    return [" and ".join(said)] if said else []


def _memorisation(runs: Sequence[Run], metric_names: Collection[str]) -> list[str]:
    checks = [run.protocol["memorisation"] for run in runs if "memorisation" in run.protocol]
    if not checks or not OF_SAMPLES.intersection(metric_names):
        return []
    least = min(check["median_ratio"] for check in checks)
    return [
        "A sample's distance to the nearest training image, over that to the nearest held-out one, "
        f"has a median of at least {least:.2f} in each run that measured it; a copy has 0."
    ]


def _faults(runs: Sequence[Run]) -> list[str]:
    said = []
    for run in runs:
        which = f"{run.method_label} ({run.display['annotation']['label']}, seed {run.seed})"
        if run.collapsed:
            said.append(f"WARNING: {which} almost never chooses {', '.join(run.collapsed)}.")
        if (copies := run.protocol.get("memorisation", {}).get("copies_percent", 0)) >= 1:
            said.append(f"WARNING: {copies:.0f}% of the samples of {which} copy a training image.")
    return said


def _pretrained(runs: Sequence[Run]) -> list[str]:
    if not (models := sorted({model for run in runs for model in run.pretrained})):
        return []
    said = f"† Not in the paper, and not ranked with it: uses pretrained {' or '.join(models)}."
    seen = [x for x in models if x in TRAINED_ON]
    return [
        said,
        *(f"{x} has seen {TRAINED_ON[x]}'s training images, without labels." for x in seen),
    ]


def _timing(runs: Sequence[Run]) -> str:
    levels = next(run.study["levels"] for run in runs if run.study)
    hardware = " or ".join(sorted({run.hardware for run in runs if run.hardware}))
    ours = f" Adaptive is not in the paper, and has up to {levels.get('adaptive')}."
    ours += "".join(sorted({f" {run.declared.timing_remark}" for run in runs} - {" "}))
    return (
        f"Each seed's schedules classify them with one checkpoint, timed in turn on {hardware}. "
        f"Chen et al.'s has {levels['chen']} evenly spaced noise levels, and DELTA's "
        f"{levels['delta']} quantiles.{ours if 'adaptive' in levels else ''}"
    )


def _budgets(runs: Sequence[Run]) -> str:
    def text(run: Run) -> str:
        return f"{run.settings['steps']:,} steps of {run.settings['batch_size']}"

    if len(budgets := {text(x) for x in runs if not x.display["method"].get("at_once")}) == 1:
        return f", {budgets.pop()}"
    shared = [f", {text(run)}" for run in runs if not run.table_budget][:1]
    own: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        if run.table_budget and not run.display["method"].get("at_once"):
            own[text(run)].add(run.method_label)
    listed = sorted(f"{', '.join(sorted(labels))} {budget}" for budget, labels in own.items())
    return "".join(shared) + (f". With their own budgets: {'; '.join(listed)}" if own else "")


def _classifiers(runs: Sequence[Run]) -> list[str]:
    networks = [run.settings["method"].get("network") for run in runs]
    sizes = {(x.get("depth"), x["widen"]) for x in networks if isinstance(x, dict) and "widen" in x}
    names = sorted(f"WRN-{depth}-{widen}" for depth, widen in sizes)
    return [f"Classifiers are {' or '.join(names)}."] if names else []


def _stages(runs: Sequence[Run]) -> list[str]:
    labels = sorted({run.method_label for run in runs if stages_in(run.settings["method"])})
    return [f"These train helpers first, on top of that: {', '.join(labels)}."] if labels else []


def has_mixed_scorers(runs: Sequence[Run]) -> bool:
    return _mixed(runs, "extractor_sha256") or _mixed(runs, "judge_sha256")


def _mixed(runs: Sequence[Run], key: str) -> bool:
    return len({run.protocol[key] for run in runs if key in run.protocol}) > 1
