# An unconditional diffusers U-Net with its trained weights. Its class inputs start at zero, so
# before the first step it is exactly that model.

_target_: baselines.pretrained.fine_tuning.load_unet
# This is a name on the Hugging Face hub, or a folder that holds a whole DDPM pipeline.
model: google/ddpm-cifar10-32
# If this is set, only a head of this width runs for each class. DELTA-fast sets it.
head_width: null
# Of two rates in a very short run, only this one lowered the held-out loss.
_method_: {lr: 0.00001}
