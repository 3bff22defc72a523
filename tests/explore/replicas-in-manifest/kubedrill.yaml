workers: 5
zones: 0
