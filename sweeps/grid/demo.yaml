title: Demo
blocks:
  - datasets: [fashion_mini]
    annotations: [random]
    methods: [vanilla, delta]
