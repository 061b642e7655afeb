blocks:
  - datasets: [bars]
    annotations: [random]
    methods: [vanilla, delta]
    stand_in: false
