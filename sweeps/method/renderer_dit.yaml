# This renderer is a transformer on an autoencoder's latents, for images of 64 to 256 pixels. It is
# trained from nothing. The file of `renderer_unet` explains the settings that they share.

label: Renderer (DiT)
takes: [clean, noisy, ambiguous, semi]
_target_: baselines.pretrained.renderer.Renderer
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
  _autoencoder_: stabilityai/sd-vae-ft-mse
encoder: facebook/dinov2-small
side: ${default:RendererSettings}
dims: ${default:RendererSettings}
condition_noise: ${default:RendererSettings}
condition_dropout: ${default:RendererSettings}
sigma_scale: 2.0
# This weights the loss that aligns the early tokens with the encoder's patches.
alignment_weight: 0.25
# This share of the tokens skips the middle blocks, except in the last tenth of the steps.
skipped_share: 0.5
lr: 0.0005
lr_decay_share: ${default:RendererSettings}
sampler_steps: 16
guidance: 2.0
