# A small classifier trained on the dataset's clean labels. It only ever scores samples.
label: judge
_target_: benchmark.evaluation.judges.load_judge
