title: Demo
profile: quick # on a cluster too
metrics: [cw_fid, consistency, accuracy]
blocks:
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [vanilla, delta, delta_fast]
