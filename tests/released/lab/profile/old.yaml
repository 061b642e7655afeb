defaults: [quick, _self_]
stand_in: old_bars
extractor: old_rows
resolution: 8
steps: 8
batch_size: 8
evaluation: {sampler_steps: 2, noise_levels: 2, samples_per_class: 8, judge: linear}
families:
  diffusion:
    network: {width: 8, blind_blocks: 0, class_blocks: 1}
