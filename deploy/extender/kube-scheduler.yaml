# For `kube-scheduler --config`, with `allot extender --extender-bind-seconds 25` in the same pod or host network.
# Every role of Allot also needs `--extender-scheduler-name default-scheduler`. See docs/reference/extender.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# The extender sees only the sample that kube-scheduler takes, and the free card may be outside it.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: default-scheduler
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 10
    nodeCacheCapable: true
    httpTimeout: 30s
    # With true, a failed bind falls through to the default binder, and the pod runs without an assignment.
    ignorable: false
    # Add the resources of every other vendor in the cluster.
    managedResources:
      - name: nvidia.com/gpu
        ignoredByScheduler: true
      - name: nvidia.com/gpumem
        ignoredByScheduler: true
      - name: nvidia.com/gpumem-percentage
        ignoredByScheduler: true
      - name: nvidia.com/gpucores
        ignoredByScheduler: true
      - name: nvidia.com/priority
        ignoredByScheduler: true
