title: Demo
profile: quick # on a cluster too
blocks:
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [vanilla, delta]
