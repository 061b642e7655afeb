title: Your own labels
blocks:
  - datasets: [folder]
    annotations: [given]
    methods: [naive, vanilla, delta, delta_fast]
    substitute: false
