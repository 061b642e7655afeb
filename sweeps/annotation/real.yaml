# The labels that people gave to the images of `cifar10n`, `cifar100n` or `plcifar10`.

label: Human
position: 8
kind: given
_target_: benchmark.datasets.loading.as_given
# The dataset's file says whether they are noisy labels or candidate sets.
read_as: ${dataset.given_kind}
