# Four workers of two cards each, which start together and in one rack.
# Try it in `allot sandbox --nodes 6 --racks 3`.
apiVersion: batch/v1
kind: Job
metadata:
  name: one-rack
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        allot.io/gang: one-rack
        allot.io/gang-minimum: "4"
        allot.io/topology-required: example.com/rack
        allot.io/topology-preferred: kubernetes.io/hostname
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: worker
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 2
