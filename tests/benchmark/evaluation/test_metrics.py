import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from prdc import compute_prdc
from scipy import linalg
from toys import bars

from benchmark.evaluation import metrics
from benchmark.evaluation.extractors import Features, Pretrained, load_judge
from benchmark.evaluation.judges import LinearJudge
from benchmark.evaluation.metrics import (
    agreement_percent,
    density_coverage,
    frechet_distance,
    generation_scores,
    inception_score,
)
from delta_core.support.devices import without_tf32


@pytest.mark.parametrize("k", [1, 3])
def test_precision_and_recall_equal_prdcs(k):
    real, fake = torch.randn(300, 8).double(), 0.5 + 0.7 * torch.randn(200, 8).double()
    theirs = compute_prdc(real.numpy(), fake.numpy(), k)
    ours = generation_scores(Features(real), None, Features(fake), torch.zeros(200), k)
    for name in ("precision", "recall"):
        assert 0 < ours[name] == pytest.approx(100 * theirs[name])


def test_kid_equals_clean_fids_and_its_blocks_keep_it_unbiased(monkeypatch):
    from cleanfid.fid import kernel_distance as theirs

    real, fake = torch.randn(600, 8).double(), 0.5 + torch.randn(600, 8).double()
    whole = theirs(real.numpy(), fake.numpy(), num_subsets=1)
    assert metrics.kernel_distance(real, fake) == pytest.approx(whole)
    monkeypatch.setattr(metrics, "KID_BLOCK", 100)
    by_class = fake[fake[:, 0].argsort()]
    assert metrics.kernel_distance(real, by_class) == pytest.approx(whole, rel=0.1)


def test_the_worst_class_and_the_classifier_of_samples_are_scikit_learns():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.metrics import recall_score

    classes = torch.arange(300) % 3
    samples, test = (torch.randn(300, 5) + torch.eye(5)[classes] for _ in range(2))
    logits = LinearJudge(samples, classes, 3).logits(test)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(samples, classes).predict(test)
    assert logits.argmax(dim=1).tolist() == theirs.tolist()
    worst = metrics.consistencies(logits, classes)["worst_consistency"]
    assert worst == pytest.approx(100 * recall_score(classes, theirs, average=None).min())


@pytest.mark.parametrize("k", [1, 3, 5])
@pytest.mark.parametrize("chunk", [1, 2000, 10**9])
def test_density_and_coverage_equal_prdcs(k, chunk):
    real, fake = torch.randn(300, 8).double(), 0.3 + torch.randn(200, 8).double()
    theirs = compute_prdc(real.numpy(), fake.numpy(), k)
    wanted = (100 * theirs["density"], 100 * theirs["coverage"])
    assert density_coverage(real, fake, k, chunk) == pytest.approx(wanted)


POINTS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=4, max_size=50)


@given(POINTS, POINTS)
def test_density_and_coverage_equal_an_exact_loop_despite_ties(real, fake):
    def squared(a, b):
        return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2

    radii = [sorted(squared(a, b) for b in real)[3] for a in real]
    inside = [sum(squared(a, b) < r for b in fake) for a, r in zip(real, radii, strict=True)]
    wanted = (100 * sum(inside) / (3 * len(fake)), 100 * np.count_nonzero(inside) / len(real))
    got = density_coverage(torch.tensor(real).float(), torch.tensor(fake).float(), 3, 64)
    assert got == pytest.approx(wanted)


def test_density_and_coverage_of_one_distribution_and_of_its_mode():
    real = torch.randn(3000, 4)
    assert density_coverage(real, torch.randn(3000, 4), 3) == pytest.approx((100, 87.5), abs=4)
    assert density_coverage(torch.randn(500, 32), 0.1 * torch.randn(500, 32), 3)[0] > 100
    with pytest.raises(ValueError, match="more than k=3"):
        density_coverage(real[:3], real, 3)


def test_frechet_distance_against_scipys_matrix_root():
    real, fake = (torch.randn(200, 6).double() @ torch.randn(6, 6).double() for _ in range(2))
    a, b = np.cov(real.T), np.cov(fake.T)
    shift = (real.mean(0) - fake.mean(0)).square().sum().item()
    wanted = shift + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert frechet_distance(real, fake) == pytest.approx(wanted, rel=1e-8)


@given(st.integers(2, 30), st.integers(1, 64), st.floats(0.1, 3), st.floats(-2, 2))
def test_frechet_distance_of_a_scaled_copy_at_any_rank(rows, dimensions, scale, shift):
    x = torch.randn(rows, dimensions, generator=torch.Generator().manual_seed(rows)).double()
    x -= x.mean(0)
    wanted = dimensions * shift**2 + (1 - scale) ** 2 * x.var(0).sum().item()
    assert frechet_distance(x, scale * x + shift) == pytest.approx(wanted, abs=1e-3)
    assert 0 <= frechet_distance(x, x) < 1e-3


def test_inception_score_against_a_loop_and_on_sorted_classes():
    logits = torch.randn(30, 5)
    p = logits.softmax(1)
    mean_kl = sum(float((row * (row / p.mean(0)).log()).sum()) for row in p) / 30
    assert inception_score(logits) == pytest.approx(math.exp(mean_kl), rel=1e-5)
    assert inception_score(1e4 * torch.eye(10).repeat_interleave(50, 0)) == pytest.approx(10)


def test_only_class_wise_scores_see_swapped_classes():
    classes = torch.arange(400) % 2
    real, fake = (Features(torch.randn(400, 2) + 10 * classes[:, None]) for _ in range(2))
    right = generation_scores(real, classes, fake, classes, 3)
    swapped = generation_scores(real, classes, fake, 1 - classes, 3)
    assert "is" not in right
    assert [right[name] for name in ("fid", "density")] == [swapped["fid"], swapped["density"]]
    assert right["cw_fid"] < 0.2
    assert right["cw_coverage"] > 80
    assert swapped["cw_fid"] == pytest.approx(200, rel=0.05)
    assert swapped["cw_density"] == swapped["cw_coverage"] == 0


def test_the_judge_learns_and_a_damaged_copy_is_trained_again(tmp_path, caplog):
    data = bars()
    judge = load_judge(data, tmp_path)
    logits = judge.logits(torch.from_numpy(data.test.images))
    assert agreement_percent(logits, torch.from_numpy(data.test.labels)) == 100
    (path,) = tmp_path.glob("judges/*.safetensors")
    path.write_bytes(path.read_bytes()[:-100])
    assert load_judge(data, tmp_path).sha256 == judge.sha256
    assert "damaged" in caplog.text


@pytest.mark.parametrize("rows", [70, 2000])
def test_the_frechet_distance_is_clean_fids(rows, monkeypatch):
    from cleanfid.fid import fid_from_feats

    # clean-fid passes disp=False, which SciPy 1.18 removes. It only adds an error estimate.
    sqrtm = linalg.sqrtm
    monkeypatch.setattr(linalg, "sqrtm", lambda matrix, disp: (sqrtm(matrix), None))
    real, fake = ((torch.randn(rows, 64) @ torch.randn(64, 64)).relu().double() for _ in range(2))
    theirs = fid_from_feats(real.numpy(), fake.numpy())
    assert frechet_distance(real, fake) == pytest.approx(theirs, rel=1e-6)


def test_the_linear_judge_nears_bayes_rule_for_gaussian_classes():
    means, mixing = 10 + torch.randn(3, 4), torch.eye(4) + 0.4 * torch.randn(4, 4)

    def draw(classes):
        return means[classes] + torch.randn(len(classes), 4) @ mixing

    unbalanced = torch.tensor([0, 0, 0, 0, 1, 2]).repeat(2000)
    judge, points = LinearJudge(draw(unbalanced), unbalanced, 3), draw(torch.arange(3000) % 3)
    covariance = 0.9 * mixing.T @ mixing + 0.1 * mixing.square().sum() / 4 * torch.eye(4)
    bayes = torch.distributions.MultivariateNormal(means, covariance).log_prob(points[:, None])
    assert (judge.logits(points).softmax(1) - bayes.softmax(1)).abs().mean() < 0.01


def test_features_are_extracted_without_tf32_whatever_a_method_has_allowed():
    def network(images):
        seen.append((torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))
        return Features(images.flatten(1).float())

    seen = []
    with without_tf32():  # to undo the next line
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
        Pretrained(network, "no weights")(torch.zeros(2, 1, 2, 2, dtype=torch.uint8))
        network(torch.zeros(1, 1))
    assert seen == [(False, False), (True, True)]
