# Two teams with a queue each, and a workload of whole cards that starts at no replicas.
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: allot.io/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  namespaces: [research]
  resources:
    gpu: {quota: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
  namespace: research
spec:
  replicas: 0
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: allot.io/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  namespaces: [vision]
  resources:
    gpu: {quota: 6, limit: 8}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: detect
  namespace: vision
spec:
  replicas: 0
  selector:
    matchLabels: {app: detect}
  template:
    metadata:
      labels: {app: detect}
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1}
