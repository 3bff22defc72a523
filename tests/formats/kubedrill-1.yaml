format: 1
scenarios: outage.rhai
k8s: ["1.34"]
tag: sample
seed: 7
timeout: 10m
fail-fast: true
json: report.json
set:
  manifest: web.yaml
allow-nodes: drill=yes
faults:
  partition:
    inject: [cut, "{node}"]
    cure: [mend, "{node}"]
audit:
  pools:
    worker: {count: 2, zones: [a, b]}
  accept:
    - kind: no-endpoints
      object: service/spare
      reason: it gets its pods later
