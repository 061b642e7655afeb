title: Table 4
metrics: [fid, is, accuracy]
include: [real]
