# One replica with two cards to itself, both on one NUMA node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
      annotations:
        nvidia.com/numa-bind: "true"
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 2
              nvidia.com/gpucores: 100
