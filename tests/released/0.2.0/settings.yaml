# Every setting of 0.2.0, none at its default.
version: 1
scheduler_name: [hami-scheduler, volcano]
extender_scheduler_name: [default-scheduler]
node_selector: [pool=gpu, "!retired"]
node_policy: spread
card_policy: topology-aware
topology_aware_scoring: false
bind_timeout_seconds: 45.5
preemption: false
preempt_other_schedulers: false
preemption_min_runtime_seconds: 120
volume_timeout_seconds: 900
linger_seconds: 10
vendors:
  - name: NVIDIA
    priority_resource: example.com/priority
    default_count: 2
    core_policy: force
    runtime_class: nvidia
    overwrite_env: true
  - name: Example
    count_resource: example.com/card
    memory_resource: example.com/memory
    percent_resource: example.com/percent
    cores_resource: example.com/cores
    mib_per_memory_unit: 256
    default_memory_mib: 1024
    default_cores: 10
    register_key: example.com/register
    allocated_key: example.com/allocated
    to_allocate_key: example.com/to-allocate
    locks: false
    use_ids_key: example.com/use-ids
    nouse_ids_key: example.com/nouse-ids
    use_models_key: example.com/use-models
    nouse_models_key: example.com/nouse-models
  - name: Ascend910X
    like: Ascend910B3
    templates: [{name: half, memory_mib: 16384}]
    allocatable_mib: 32768
    capacity_mib: 32768
    soft_sharing: true
    super_pod: true
  - name: Metax-SGPU
    topology_aware: true
  - name: DCU
    enabled: false
stock_plugin_nodes: [plugin=stock]
stock_plugin_memory_mib: 40960
sla_waiting_time: 1h30m
sla_hold_seconds: 900
partial_gang_seconds: 120
volcano_queues: [research]
kubeconfig: kubeconfig.yaml
nats_url: nats://127.0.0.1:14222,nats://127.0.0.1:14223
nats_replicas: 3
nats_user: bus-user
nats_password: bus-word
nats_ca_file: nats/ca.crt
nats_cert_file: nats/tls.crt
nats_key_file: nats/tls.key
redis_url: redis+sentinel://127.0.0.1:16379/allot
redis_user: ledger-user
redis_password: ledger-word
redis_sentinel_password: sentinel-word
redis_ca_file: redis/ca.crt
redis_cert_file: redis/tls.crt
redis_key_file: redis/tls.key
http_address: 127.0.0.1:9395
extender_address: 127.0.0.1:8889
extender_cert_file: extender/tls.crt
extender_key_file: extender/tls.key
extender_client_ca_file: extender/ca.crt
extender_bind_seconds: 8
namespace: allot
hami_config: device-config.yaml
lease_seconds: 20
lock_expiry_seconds: 600
history_hours: 0.5
history_max_mib: 256
trace_url: http://127.0.0.1:16686/trace/{trace_id}
webhook_address: 127.0.0.1:9444
webhook_cert_file: webhook/tls.crt
webhook_key_file: webhook/tls.key
webhook_over_quota: queue
webhook_scheduler_name: hami-scheduler
webhook_overwrite_default_scheduler: false
legacy_metrics: true
audit_seconds: 60
log_level: debug
topology_labels: [example.com/block, example.com/rack]
plugin_wait_seconds: 5
consolidation: true
moves_per_minute: 10
backfill: false
volcano_queue_plugin: capacity
past_use_half_life_hours: 168
usage_save_seconds: 30
context: staging
