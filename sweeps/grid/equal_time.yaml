# DELTA-fast and its rivals. In `quick` and float32, each budget takes about as long as DELTA's
# 2,000 steps.

title: At equal training time
profile: quick
blocks:
  - datasets: [fashion_mini]
    annotations: [sym40, asym40, random, class_dependent, labels1, labels10]
    methods: [delta_fast]
    vary: {steps: 6000}
  - datasets: [fashion_mini]
    annotations: [sym40, asym40, random, class_dependent]
    methods: [two_stage]
    vary: {steps: 3300}
  - datasets: [fashion_mini]
    annotations: [labels1, labels10]
    methods: [two_stage]
    vary: {steps: 2400} # FlexMatch's step costs more
  - datasets: [fashion_mini]
    annotations: [sym40]
    methods: [delta]
    vary: {method.posterior: transition}
  - datasets: [fashion_mini]
    annotations: [asym40]
    methods: [delta]
    vary: {method.posterior: transition, method.transition_diagonal: 0.5} # 0.8 misses the flips
  - datasets: [fashion_mini]
    annotations: [random, class_dependent, labels1, labels10]
    methods: [delta]
