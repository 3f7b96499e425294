# Model servers that are never evicted, and notebooks that fill the rest and make way after 10 seconds.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: serving}
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
spec:
  replicas: 2
  selector:
    matchLabels: {app: llm}
  template:
    metadata:
      labels: {app: llm}
      annotations: {allot.io/preemptible: "false"}
    spec:
      schedulerName: allot
      priorityClassName: serving
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 12000, nvidia.com/gpucores: 60}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
spec:
  replicas: 28
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
      annotations: {allot.io/min-runtime: 10s}
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 8000, nvidia.com/gpucores: 20}
