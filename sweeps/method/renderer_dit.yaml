# This renderer is a transformer on an autoencoder's latents, for images of 64 to 256 pixels. It is
# trained from nothing. The file of `renderer_unet` explains the settings that they share.

label: Renderer (DiT)
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.renderer.DiTRenderer
version: 1
_search_: {lr: {factor: 4}, condition_noise: {factor: 2}}
_declares_:
  position: 71
  report: {section: renderer, also_in: [], ours: true}
  cost: {trained: [1], classifies: false, sampler_calls: sampler_steps, guided_by: guidance}
  after_training: [sampler_steps, guidance]
  models: [encoder]

network:
  _target_: delta_core.networks.DiT
  width: 384
  depth: 12
  patch: 2
  # Its images are encoded by this model, unless you set `autoencoder`.
  _autoencoder_: stabilityai/sd-vae-ft-mse
encoder: facebook/dinov2-small
side: ${default:DiTRendererSettings}
dims: ${default:DiTRendererSettings}
condition_noise: ${default:DiTRendererSettings}
condition_dropout: ${default:DiTRendererSettings}
sigma_scale: ${default:DiTRendererSettings}
# This weights the loss that aligns the early tokens with the encoder's patches.
alignment_weight: ${default:DiTRendererSettings}
# This share of the tokens skips the middle blocks, except in the last tenth of the steps.
skipped_share: ${default:DiTRendererSettings}
lr: ${default:DiTRendererSettings}
# The learning rate falls to zero over this last share of the steps.
lr_decay_share: ${default:DiTRendererSettings}
sampler_steps: ${default:DiTRendererSettings}
guidance: ${default:DiTRendererSettings}
