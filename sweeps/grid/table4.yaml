title: Table 4
metrics: [fid, is, labels_before, labels_after, accuracy]
include: [real]
