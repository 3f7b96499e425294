# Four replicas that each claim half of a 16 GiB card from HAMi's DRA driver.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: half
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: hami-core-gpu.project-hami.io
            capacity:
              requests: {memory: 8Gi, cores: 50}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      schedulerName: allot
      resourceClaims:
        - {name: half, resourceClaimTemplateName: half}
      containers:
        - name: main
          image: ubuntu:24.04
          command: [sleep, infinity]
          resources:
            claims: [{name: half}]
