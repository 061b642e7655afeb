defaults: [cifar10, _self_]
label: PLCIFAR10 ${.variant}
position: 5
_target_: benchmark.datasets.cifar.load_plcifar10
given_kind: ambiguous
variant: aggregate # or vaguest
labels_git_blob: fbe58701646851fc3b63375d6d6e069ab71a1bad
