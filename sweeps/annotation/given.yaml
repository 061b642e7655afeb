# The labels of dataset=folder, as they were written.
label: Given
position: 9
kind: given
_target_: benchmark.datasets.loading.as_written
single_labels: ${dataset.lone_labels}
