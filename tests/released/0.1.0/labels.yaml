# Objects on which every label and every annotation changes what 0.1.0 reads.
# The annotations of pods and nodes are in annotations-read.txt.
- {kind: pod, labels: {scheduling.x-k8s.io/pod-group: g}}
- {kind: pod, annotations: {scheduling.k8s.io/group-name: g}, labels: {volcano.sh/task-spec: worker}}
- {kind: pod, annotations: {pod-group-name: g}, labels: {kai.scheduler/subgroup-name: worker}}
- {kind: pod, annotations: {kubernetes.io/config.mirror: x}}
- kind: pod
  owner: {apiVersion: kubeflow.org/v1, kind: PyTorchJob}
  labels: {training.kubeflow.org/replica-type: worker}
- {kind: pod, owner: {apiVersion: ray.io/v1, kind: RayCluster}, labels: {ray.io/node-type: head}}
- {kind: pod, owner: {apiVersion: ray.io/v1, kind: RayCluster}, labels: {ray.io/group: small}}
- kind: pod
  owner: {apiVersion: apps/v1, kind: StatefulSet}
  labels:
    leaderworkerset.sigs.k8s.io/name: g
    leaderworkerset.sigs.k8s.io/worker-index: "0"
    leaderworkerset.sigs.k8s.io/group-index: "1"
- kind: pod
  owner: {apiVersion: batch/v1, kind: Job}
  labels: {jobset.sigs.k8s.io/jobset-name: g, jobset.sigs.k8s.io/replicatedjob-name: worker}
- kind: pod
  owner: {apiVersion: batch/v1, kind: Job}
  labels: {training.kubeflow.org/operator-name: mpi-operator, training.kubeflow.org/job-name: g}
- kind: node
  allocatable: {nvidia.com/gpu: "1"}
  labels: {nvidia.com/gpu.memory: "24576", nvidia.com/gpu.product: A10}
- kind: node
  allocatable: {aws.amazon.com/neuron: "1", aws.amazon.com/neuroncore: "2"}
  labels: {node.kubernetes.io/instance-type: inf2.xlarge}
- {kind: node, annotations: {hami.io/mutex.lock: "2026-01-01T00:00:00Z,default,a"}}
- {kind: node, annotations: {cambricon.com/dsmlu.lock: "2026-01-01T00:00:00Z"}}
- kind: pytorchjob
  labels: {kai.scheduler/queue: q, kai.scheduler/preemptibility: non-preemptible, priorityClassName: high}
  annotations: {kai.scheduler/topology-required-placement: rack, sla-waiting-time: 1m}
- {kind: leaderworkerset, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}}
- kind: jobset
  spec: {replicatedJobs: [{name: worker, template: {spec: {parallelism: 2}}}]}
  annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}
- kind: volcano-podgroup
  annotations: {volcano.sh/preemptable: "false", volcano.sh/sla-waiting-time: 1m}
