title: All cells
include: [table1, table2, table3, table4]
