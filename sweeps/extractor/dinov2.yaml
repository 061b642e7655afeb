# Needs the optional extra: pip install '.[dinov2]'
label: DINOv2
_target_: benchmark.evaluation.extractors.load_dinov2
model: facebook/dinov2-small
sha256: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1
side: 224 # pixels, as the network sees an image
