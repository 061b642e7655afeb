# DELTA-fast and its rivals. They have version 1 of their settings, and the larger MLP that `quick`
# gives to other datasets. In float32, each budget takes about as long as DELTA's 2,000 steps.

title: At equal training time
profile: quick
vary:
  method.version: 1
  method.network: {width: 256, blind_blocks: 1, class_blocks: 2}
blocks:
  - datasets: [fashion_mini]
    annotations: [sym40, asym40, random, class_dependent, labels1, labels10]
    methods: [delta_fast]
    vary: {steps: 6000}
  - datasets: [fashion_mini]
    annotations: [sym40, asym40, random, class_dependent]
    methods: [two_stage]
    vary: {steps: 3300, method.classifier.view: crop_half}
  - datasets: [fashion_mini]
    annotations: [labels1, labels10]
    methods: [two_stage]
    vary: {steps: 2400, method.classifier.view: crop_half} # FlexMatch's step costs more
  - datasets: [fashion_mini]
    annotations: [sym40]
    methods: [delta]
    vary: {steps: 2000, method.posterior: transition}
  - datasets: [fashion_mini]
    annotations: [asym40]
    methods: [delta]
    # A diagonal that starts at 0.8 misses the flips.
    vary: {steps: 2000, method.posterior: transition, method.transition_diagonal: 0.5}
  - datasets: [fashion_mini]
    annotations: [random, class_dependent, labels1, labels10]
    methods: [delta]
    vary: {steps: 2000}
