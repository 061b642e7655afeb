label: Bars
_target_: benchmark.checking.bars.bars
flips: [[0, 1]]
