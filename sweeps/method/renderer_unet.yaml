# A renderer draws an image from a frozen encoder's features, and needs no labels. This one
# fine-tunes a pretrained U-Net, for colour images of 32 pixels. docs/photographs.md explains it.

label: Renderer (U-Net)
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.renderer.UNetRenderer
version: 1
_search_: {lr: {factor: 4}, condition_noise: {factor: 2}}
_declares_:
  position: 70
  report: {section: renderer, also_in: [], ours: true}
  cost: {trained: [1], classifies: false, sampler_calls: sampler_steps, guided_by: guide}
  after_training: [sampler_steps, guidance, guide_weight, guide_share]
  models: [encoder, guide]

network:
  _target_: baselines.pretrained.fine_tuning.load_unet
  # This is an unconditional diffusers U-Net with DDPM's schedule.
  model: google/ddpm-cifar10-32
# The condition is this encoder's features, for images of `side` pixels.
encoder: facebook/dinov2-small
side: ${default:UNetRendererSettings}
# This many of their principal components are kept.
dims: ${default:UNetRendererSettings}
# In training, the condition gets noise of up to this many times its own size.
condition_noise: ${default:UNetRendererSettings}
# This share of the training images gets no condition, which `guidance` needs.
condition_dropout: ${default:UNetRendererSettings}
# The noise levels of training are EDM's times this, since the condition matters at high ones.
sigma_scale: ${default:UNetRendererSettings}
# If this is true, half of the training images are mirrored.
flips: ${default:UNetRendererSettings}
lr: ${default:UNetRendererSettings}
# The learning rate falls to zero over this last share of the steps.
lr_decay_share: ${default:UNetRendererSettings}
# An image takes this many steps to draw. Changing this or a setting below does not retrain.
sampler_steps: ${default:UNetRendererSettings}
# This weights the condition against none, and 1 is no guidance. Any other doubles the passes.
guidance: ${default:UNetRendererSettings}
# A guide's gradient has this weight.
guide_weight: ${default:UNetRendererSettings}
# It steers towards this share of the training images, those nearest to the condition.
guide_share: ${default:UNetRendererSettings}
# If this names an unconditional U-Net, a small head on its features guides the drawing. That makes
# up for a short fine-tuning. Changing this retrains.
guide: null
