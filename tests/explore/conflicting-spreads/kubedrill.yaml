workers: 3
zones: 2
