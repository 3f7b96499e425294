# Four pods with a card each, which start together or not at all. After ten minutes they collect room.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        allot.io/gang: train
        allot.io/gang-minimum: "4"
        sla-waiting-time: 10m
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 1
