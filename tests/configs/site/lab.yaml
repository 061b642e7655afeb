threads: 3
results_dir: lab results
