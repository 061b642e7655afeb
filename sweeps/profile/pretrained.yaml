# Frozen networks from Hugging Face with small trained heads, for photographs on a CPU. A method
# that trains from scratch gets the networks and budget of `small` here, and needs a GPU.

defaults: [small, _self_]
extractor: dinov2
# One cell runs at a time, with every core, unless you set `threads`.
all_cores: true
evaluation:
  samples_per_class: 10
  sampler_steps: 10
  judge_encoder: google/vit-base-patch16-224 # The probe's has taught the generator.
  judge_side: 160
  judge_images: 300
adjustments:
  - set: {extractor.side: 168} # It is the probe's, so that the two share their features.
  - datasets: [fashion_mnist, fashion_mini]
    set: {resolution: 28}
  - datasets: [imagenette]
    set: {dataset.side: 160} # The encoder needs more pixels.
  - datasets: [cifar100, cifar100n]
    set: {method.top_k: 10}
  # These renderers are for a CPU, and `small` has those for a GPU. In 200 steps the U-Net learnt
  # nothing of its condition, so here it is hardly trained, and a guide does the work. That
  # draws only what the U-Net has seen.
  - methods: [renderer_unet]
    datasets: [cifar10]
    set: {steps: 10, batch_size: 16, method.guide: google/ddpm-cifar10-32}
  - methods: [renderer_dit, renderer_pixels]
    set: {steps: 3000, batch_size: 64, method: {lr: 0.001, network: {width: 192, depth: 6}}}
