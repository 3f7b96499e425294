# Objects on which every label and every annotation changes what 0.2.0 reads, beyond those of 0.1.0.
- kind: volcano-podgroup
  labels: {allot.io/queue: q, kai.scheduler/node-pool: pool}
  annotations:
    allot.io/min-runtime: 1m
    allot.io/preemptible: "false"
    allot.io/preemption-delay: 1m
    allot.io/priority-class: high
    allot.io/topology-preferred: example.com/rack
    allot.io/topology-required: example.com/block
    kai.scheduler/staleness-grace-period: 1m
- {kind: volcano-podgroup, labels: {volcano.sh/cooldown-time: 1m}}
- kind: deployment
  labels: {kai.scheduler/queue: q}
  annotations:
    kai.scheduler/preemption-delay: 1m
    scheduling.volcano.sh/group-min-member: "2"
    scheduling.volcano.sh/queue-name: q
- {kind: job, labels: {runai/queue: q}, annotations: {kai.scheduler/batch-min-member: "2"}}
- {kind: node, annotations: {hamivgpu: "2026-01-01T00:00:00Z"}}
