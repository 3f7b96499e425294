# Six replicas that each take a quarter of a 16 GiB card.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  replicas: 6
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
              nvidia.com/gpumem: 4096
              nvidia.com/gpucores: 25
