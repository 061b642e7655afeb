title: Demo
profile: quick # on a cluster too
blocks:
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [vanilla, delta]
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [delta_fast]
    vary: {resolution: 28}
