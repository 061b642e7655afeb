# CIFAR-10 with people's candidate sets (Wang et al., 2025; for academic use), for
# `annotation=real`. `plcifar10.pkl` is looked for in `data_dir`, and in `plcifar10` inside it.
#
# The sets are used as people gave them. A missing true class is not put back, although Eq. 12
# assumes that it is there. The file is refused if more than 5% of the aggregate sets miss the true
# class, since it would then not belong to these images.

defaults: [cifar10, _self_]
label: PLCIFAR10 ${.variant}
position: 5
_target_: benchmark.datasets.cifar.load_plcifar10
given_kind: ambiguous
_images_: cifar10 # It has the images of that dataset, and so shares its renderer.
# `aggregate` is the union of an image's answers. `vaguest` is its longest answer, or the earliest
# of equally long ones.
variant: aggregate
# This is the label file's checksum, as git computes it.
labels_git_blob: fbe58701646851fc3b63375d6d6e069ab71a1bad
