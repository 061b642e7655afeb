# DINOv2's class token, which has 384 features and gives no Inception score. It needs `pip install
# '.[dinov2]'`. The weights are downloaded into Hugging Face's cache, unless you set `dinov2_dir`.

label: DINOv2
_target_: benchmark.evaluation.extractors.load_dinov2
# This is the model's name on Hugging Face.
model: facebook/dinov2-small
# The weights must have this checksum.
sha256: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1
# Whole images are resized to this many pixels for the network.
side: 224
