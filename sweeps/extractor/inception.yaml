# The network of FID, through clean-fid. It has 2,048 features, and grey images are repeated to
# three channels. The weights are downloaded into `cache_dir/weights`, unless you set
# `inception_file`. NVIDIA's file is TorchScript, which is code, so take it only from a source that
# you trust.

label: Inception
_target_: benchmark.evaluation.inception.load_inception
# `legacy_tensorflow` resizes inside the network, and is the closest to the paper. `clean` resizes
# with an antialiased bicubic filter. Both use NVIDIA's `inception-2015-12-05.pt`. `legacy_pytorch`
# resizes bilinearly, and uses pytorch-fid's file. Scores from different modes cannot be compared.
mode: legacy_tensorflow
# The SHA-256 of pytorch-fid's file must start with this.
pytorch_sha256_prefix: 6726825d
# The SHA-256 of NVIDIA's file must start with this. To use another copy, give the start of that
# one's. Captions show which was used.
nvidia_sha256_prefix: f58cb9b6ec323ed63459aa4fb441fe750cfe39fafad6da5cb504a16f19e958f4
