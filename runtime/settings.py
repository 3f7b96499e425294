"""Every setting. A field here is a flag, an ALLOT_* variable and a key of the settings file."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from runtime.vendor_files import read_hami_config
from schemas.policy import Policy


class Settings(Policy, frozen=True, kw_only=True, dict=True):
    kubeconfig: Annotated[
        str, Meta(description="The kubeconfig file. If empty: KUBECONFIG, the pod's account, ~/.kube/config.")
    ] = ""
    context: Annotated[str, Meta(description="The kubeconfig's context. If empty: its current one.")] = ""
    nats_url: Annotated[
        str, Meta(description="NATS with JetStream. Separate a cluster's servers with commas.")
    ] = "nats://127.0.0.1:4222"
    nats_replicas: Annotated[int, Meta(ge=1, le=5, description="Copies of each stream.")] = 1
    nats_user: Annotated[str, Meta(description="The user that logs in to NATS.")] = ""
    nats_password: Annotated[str, Meta(description="That user's password or, without a user, a token.")] = ""
    nats_ca_file: Annotated[str, Meta(description="The authority of NATS's certificate, as PEM.")] = ""
    nats_cert_file: Annotated[str, Meta(description="A client certificate for NATS, as PEM.")] = ""
    nats_key_file: Annotated[str, Meta(description="The key of nats_cert_file.")] = ""
    redis_url: Annotated[
        str,
        Meta(description="The ledger: redis://host, rediss://host or redis+sentinel://host1,host2/master."),
    ] = "redis://127.0.0.1:6379"
    redis_user: Annotated[str, Meta(description="The user that logs in to Redis.")] = ""
    redis_password: Annotated[str, Meta(description="The password for Redis.")] = ""
    redis_sentinel_password: Annotated[str, Meta(description="The password for the Sentinels.")] = ""
    redis_ca_file: Annotated[str, Meta(description="The authority of Redis's certificate, as PEM.")] = ""
    redis_cert_file: Annotated[str, Meta(description="A client certificate for Redis, as PEM.")] = ""
    redis_key_file: Annotated[str, Meta(description="The key of redis_cert_file.")] = ""
    http_address: Annotated[
        str, Meta(description="host:port for /healthz, /readyz and /metrics. Port 0 takes a free one.")
    ] = "127.0.0.1:0"
    extender_address: Annotated[
        str, Meta(description="host:port of `allot extender`. Loopback, unless it has a client CA.")
    ] = "127.0.0.1:8888"
    extender_cert_file: Annotated[str, Meta(description="The extender's certificate, to serve HTTPS.")] = ""
    extender_key_file: Annotated[str, Meta(description="The key of the extender's certificate.")] = ""
    extender_client_ca_file: Annotated[
        str, Meta(description="The authority that signs kube-scheduler's client certificate.")
    ] = ""
    extender_bind_seconds: Annotated[
        float, Meta(gt=0, description="How long /bind may take. Keep it below kube-scheduler's httpTimeout.")
    ] = 4.0
    namespace: Annotated[
        str, Meta(description="Where the Leases are kept. If empty: the pod's own, else kube-system.")
    ] = ""
    hami_config: Annotated[
        str, Meta(description="HAMi's device-config.yaml, to take the vendors' settings from.")
    ] = ""
    lease_seconds: Annotated[
        int, Meta(ge=2, description="How long a standby watcher waits for a silent one.")
    ] = 15
    lock_expiry_seconds: Annotated[
        float, Meta(gt=0, description="The age at which a node lock that Allot did not take is cleared.")
    ] = 300.0
    history_hours: Annotated[
        float, Meta(ge=0, le=100_000, description="How long NATS keeps the history to record. 0 keeps none.")
    ] = 24.0
    history_max_mib: Annotated[
        int, Meta(ge=16, le=2**30, description="The size at which the oldest history is dropped sooner.")
    ] = 1024
    trace_url: Annotated[
        str, Meta(description="Where a trace is shown, like http://jaeger:16686/trace/{trace_id}.")
    ] = ""
    webhook_address: Annotated[str, Meta(description="host:port on which the webhook serves.")] = (
        "127.0.0.1:9443"
    )
    webhook_cert_file: Annotated[
        str, Meta(description="The webhook's PEM certificate, reloaded on change.")
    ] = ""
    webhook_key_file: Annotated[str, Meta(description="The key of that certificate.")] = ""
    webhook_over_quota: Annotated[
        Literal["deny", "queue"], Meta(description="What the webhook does with a pod that is over quota.")
    ] = "deny"
    webhook_scheduler_name: Annotated[
        str, Meta(min_length=1, description="The schedulerName that the webhook gives to GPU pods.")
    ] = "allot"
    webhook_overwrite_default_scheduler: Annotated[
        bool, Meta(description="The webhook also takes GPU pods whose scheduler is default-scheduler.")
    ] = True
    legacy_metrics: Annotated[bool, Meta(description="Also give HAMi's metrics their older names.")] = False
    audit_seconds: Annotated[float, Meta(gt=0, description="The auditor's pause between two audits.")] = 600.0
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="The least level that is logged.")
    ] = "info"

    @cached_property
    def policy(self) -> Policy:
        """Resolve the files that the settings name, since a round is replayed without them."""
        values = {name: getattr(self, name) for name in Policy.__struct_fields__}
        if self.hami_config:
            values["vendors"] = read_hami_config(Path(self.hami_config), self.vendors) + self.vendors
        return Policy(**values)
