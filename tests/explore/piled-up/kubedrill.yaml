audit:
  pools:
    big: { count: 2, labels: { size: big } }
    small: { count: 2 }
