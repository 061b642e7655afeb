# The labels of `dataset=folder`, as you wrote them. DELTA, DELTA-fast, Vanilla, Naive and the
# pretrained methods take any mix of noisy labels, candidate sets and blanks. Any other annotation
# corrupts the folder's `true_label` column, or its `label` column if it has none.

label: Given
position: 9
kind: given
_target_: benchmark.datasets.loading.as_written
# This follows `dataset.single_labels`, which is the one to set.
single_labels: ${dataset.lone_labels}
