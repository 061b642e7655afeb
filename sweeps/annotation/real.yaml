# The labels that people gave: those of cifar10n, cifar100n or plcifar10.
label: Human
position: 8
kind: given
_target_: benchmark.datasets.loading.as_given
read_as: ${dataset.given_kind}
