rule_files: [../../deploy/helm/allot/files/alerts.yaml]
tests:
  - name: a healthy and busy cluster
    interval: 1m
    input_series:
      - {series: 'allot_watcher_active{pod="a"}', values: 1x30}
      - {series: 'allot_watcher_active{pod="b"}', values: 0x30}
      - {series: allot_dispatching, values: 1x30}
      - {series: allot_reserved_pods, values: 5x30}
      - {series: allot_orders_pending, values: 0x30}
      - {series: allot_orders_sent_total, values: 0+9x30}
      - {series: allot_audit_timestamp_seconds, values: 0+60x30}
      - {series: 'allot_binds_total{result="bound"}', values: 0+9x30}
      - {series: allot_overbooked_cards, values: 0x30}
      - {series: allot_rejecting_nodes, values: 0x30}
      - {series: 'allot_paused{activity="binds"}', values: 0x30}
      - {series: allot_drift, values: 0x30}
      - {series: allot_ledger_attachments_total, values: 1x20 2x10}
      - {series: allot_oldest_lock_seconds, values: 2x30}
      - {series: 'allot_oldest_pending_seconds{reason="Unschedulable"}', values: 9000x30}
      - {series: 'allot_commits_total{result="accepted"}', values: 0+99x30}
      - {series: 'allot_commits_total{result="conflict"}', values: 0+1x30}
      - {series: allot_events_set_aside_total, values: 3x30}
      - {series: allot_redis_used_bytes, values: 95x30}
      - {series: allot_redis_max_bytes, values: 0x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - name: everything is wrong, and watchers and binders are not even scraped
    interval: 1m
    input_series:
      - {series: allot_dispatching, values: 0x30}
      - {series: allot_reserved_pods, values: 5x30}
      - {series: allot_orders_sent_total, values: 0+9x30}
      - {series: allot_overbooked_cards, values: 1x30}
      - {series: allot_rejecting_nodes, values: 1x30}
      - {series: 'allot_paused{activity="binds"}', values: 1x30}
      - {series: allot_drift, values: 2x30}
      - {series: allot_ledger_attachments_total, values: 0+1x30}
      - {series: allot_oldest_lock_seconds, values: 0+60x30}
      - {series: 'allot_oldest_pending_seconds{reason="Undecided"}', values: 0+60x30}
      - {series: 'allot_commits_total{result="accepted"}', values: 0+9x30}
      - {series: 'allot_commits_total{result="conflict"}', values: 0+9x30}
      - {series: allot_events_set_aside_total, values: 0x25 1x5}
      - {series: allot_decisions_failed_total, values: 0+1x30}
      - {series: allot_redis_full, values: 1x30}
      - {series: allot_redis_evicts, values: 1x30}
      - {series: allot_redis_used_bytes, values: 95x30}
      - {series: allot_redis_max_bytes, values: 100x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 16}]
  - name: NATS is away, while the watcher keeps its Lease and the worker its lead
    interval: 1m
    input_series:
      - {series: allot_watcher_active, values: 1x30}
      - {series: allot_dispatching, values: 1x30}
      - {series: allot_orders_pending, values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="AllotNatsUnreachable"}', value: 1}]
  - name: a pod keeps its room for a slow volume, on a quiet cluster
    interval: 1m
    input_series:
      - {series: allot_watcher_active, values: 1x30}
      - {series: allot_dispatching, values: 1x30}
      - {series: allot_orders_pending, values: 0x30}
      - {series: allot_reserved_pods, values: 0x20 1x9}
      - {series: allot_orders_sent_total, values: 7x20 8x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
  - name: no audit ever finishes
    interval: 1m
    input_series:
      - {series: allot_watcher_active, values: 1x120}
      - {series: allot_dispatching, values: 1x120}
      - {series: allot_orders_pending, values: 0x120}
      - {series: allot_audit_timestamp_seconds, values: 0x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 120m
        exp_samples: [{labels: '{alertname="AllotNotAudited"}', value: 1}]
  - name: one queue stays broken, and another only while its parent is being created
    interval: 1m
    input_series:
      - {series: allot_watcher_active, values: 1x30}
      - {series: allot_dispatching, values: 1x30}
      - {series: allot_orders_pending, values: 0x30}
      - {series: 'allot_queue_info{dialect="kai",queue="lost",state="Broken"}', values: 1x30}
      - {series: 'allot_queue_info{dialect="kai",queue="new",state="Broken"}', values: _x27 1x2}
      - {series: 'allot_queue_info{dialect="kai",queue="sound",state="Open"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, queue) (ALERTS{alertstate="firing"})
        eval_time: 29m
        exp_samples: [{labels: '{alertname="AllotQueueBroken", queue="lost"}', value: 1}]
