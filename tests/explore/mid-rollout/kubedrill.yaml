workers: 3
