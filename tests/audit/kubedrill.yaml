audit:
  pools:
    worker: { count: 3, zones: [a, b, c] }
    gpu: { count: 2, zones: [a, b], labels: { pool: gpu }, taints: ["gpu=true:NoSchedule"], resources: { nvidia.com/gpu: 2 } }
    spot: { count: 2, zones: [b, c], labels: { pool: spot }, taints: ["spot=true:NoExecute"], cpu: 4 }
    batch: { zones: [c], labels: { pool: batch }, taints: ["batch=true:NoSchedule"] }
