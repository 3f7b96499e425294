groups:
  - name: allot
    rules:
      - alert: AllotNoActiveWatcher
        expr: (sum(allot_watcher_active) or vector(0)) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No watcher holds the Lease, so Allot sees no new pods.
          description: Read the watchers' logs. They need the API server and NATS.
      - alert: AllotNoLeadingWorker
        expr: (sum(allot_dispatching) or vector(0)) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No worker sends orders, so nothing is bound.
          description: Read the workers' logs. They need Redis, NATS and an active watcher.
      - alert: AllotNatsUnreachable
        # The leading worker reads allot_orders_pending from NATS at each scrape.
        expr: sum(allot_dispatching) > 0 unless count(allot_orders_pending)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The leading worker gets no answer from NATS, so no pod is seen or bound.
          description: Check NATS, and read the workers' logs.
      - alert: AllotOrdersNotCarriedOut
        # An order is sent again until it has an outcome. A pod that waits for its volume causes none.
        expr: >-
          sum(allot_reserved_pods) > 0 and sum(rate(allot_orders_sent_total[3m])) > 0
          unless sum(rate(allot_binds_total{result="bound"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pods have their room, but none is being bound.
          description: Check that binders run, and read their logs.
      - alert: AllotCardOverbooked
        expr: sum(allot_overbooked_cards) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A card has more booked than it holds.
          description: Run `allot audit` to find it. Two schedulers may share its node, or the card has shrunk.
      - alert: AllotAssignmentEdited
        expr: sum(allot_edited_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod's assignment annotations were edited or forged.
          description: Run `allot doctor` to find it. A rebuild of the ledger will not change it.
      - alert: AllotNodeRejectsPods
        expr: sum(allot_rejecting_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node's kubelet keeps rejecting the pods that are bound to it.
          description: Run `allot doctor` to find it, and check its kubelet and device plugin.
      - alert: AllotPaused
        expr: max by (activity) (allot_paused) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An operator has paused Allot's evictions or binds.
          description: Run `allot top` for the reason, and `allot resume` when it no longer holds.
      - alert: AllotLedgerDrift
        expr: max(allot_drift) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The ledger differs from Kubernetes.
          description: The auditor's log says where. Emptying Redis rebuilds the ledger.
      - alert: AllotNotAudited
        expr: time() - max(allot_audit_timestamp_seconds) > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No audit has finished for over an hour, so drift would go unseen.
          description: The auditor's log says what it waits for. Its audit_seconds must be under an hour.
      - alert: AllotLedgerRebuilding
        expr: max(increase(allot_ledger_attachments_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Workers keep loading the ledger anew.
          description: Their logs say why. Redis or NATS may restart or lose data, or two installations share a namespace.
      - alert: AllotRedisFull
        expr: max(allot_redis_full) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The cluster's state does not fit in Redis, so no pod is placed.
          description: Raise Redis's maxmemory. The workers go on by themselves.
      - alert: AllotRedisNearlyFull
        expr: max(allot_redis_used_bytes / (allot_redis_max_bytes > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Redis uses over 90% of its maxmemory.
          description: Raise it before the cluster's state outgrows it.
      - alert: AllotRedisEvicts
        expr: max(allot_redis_evicts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Redis may drop the ledger's keys, and each loss costs a rebuild.
          description: Set its maxmemory-policy to noeviction.
      - alert: AllotNodeLockStuck
        expr: max(allot_oldest_lock_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node's lock is not being released, so the node takes no GPU pods.
          description: "`allot top` shows the node. Check its device plugin and kubelet."
      - alert: AllotQueueBroken
        expr: max by (dialect, queue) (allot_queue_info{state="Broken"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue {{ $labels.queue }} is broken, so its pods wait.
          description: "`allot queues` gives the cause, as does the Queue's annotation allot.io/notice."
      - alert: AllotPodsUndecided
        expr: max(allot_oldest_pending_seconds{reason="Undecided"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod has been neither placed nor told why.
          description: Add workers if allot_ready_shapes is high, and binders if allot_orders_pending is.
      - alert: AllotCommitsConflict
        expr: sum(rate(allot_commits_total{result="conflict"}[10m])) / sum(rate(allot_commits_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the workers' plans are thrown away.
          description: Run fewer workers.
      - alert: AllotDecisionsFail
        expr: sum(increase(allot_decisions_failed_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Allot fails on some pods, which wait with the reason SchedulerError.
          description: The workers' logs name the pods and have the traceback. Other pods are not affected.
      - alert: AllotMessagesSetAside
        expr: sum(increase(allot_events_set_aside_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Workers have set aside messages that they cannot read.
          description: Their logs give each sequence number. Check that all roles run one version.
