workers: 4
zones: 0
