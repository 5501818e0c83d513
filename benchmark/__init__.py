"""Time sklearn_gpu beside its peers, and check every answer against float64.

`workloads` makes the data, `contenders` adapts each library, `timing` runs one library on one
workload in a process of its own, `checks` judges the answer, `comparison` gathers a row of the
table and `report` prints it. `cpu` is the CPU table, and `peak` that processor's ceiling.
`saved` keeps times in files, and `plots` draws them.
"""
