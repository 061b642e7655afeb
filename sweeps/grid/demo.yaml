# The demo. It takes the profile `quick`, even on a cluster.

title: Demo
profile: quick
metrics: [cw_fid, consistency, accuracy]
blocks:
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [vanilla, delta, delta_fast]
