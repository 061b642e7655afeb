blocks:
  - datasets: [bars]
    annotations: [random]
    methods: [vanilla, delta]
    substitute: false
