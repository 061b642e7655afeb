# Tables 1 to 4 together. In `quick`, it goes on without people's labels if they cannot be
# downloaded.

title: All cells
include: [table1, table2, table3, table4]
