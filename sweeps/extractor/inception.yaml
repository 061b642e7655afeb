# The network of FID, through clean-fid.
label: Inception
_target_: benchmark.evaluation.inception.load_inception
mode: legacy_tensorflow # the closest to the paper's; or clean, legacy_pytorch
pytorch_sha256_prefix: 6726825d # legacy_pytorch's file has this in its name
nvidia_sha256_prefix: null # the other modes' file has no published checksum
