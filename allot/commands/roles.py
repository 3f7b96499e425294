"""The long-running roles. Each imports only itself, to start quickly and stay small."""

from allot.commands.options import with_listed_settings
from runtime.service import run_roles
from runtime.settings import Settings


@with_listed_settings
def watcher(settings: Settings) -> None:
    """Publish Kubernetes objects to NATS. One is active; more stand by."""
    from watchers.role import run_watcher

    run_roles(settings, run_watcher)


@with_listed_settings
def scheduler(settings: Settings) -> None:
    """Place pods, using the ledger. Run as many as you need."""
    from scheduler.role import run_scheduler

    run_roles(settings, run_scheduler)


@with_listed_settings
def binder(settings: Settings) -> None:
    """Carry out the workers' orders in Kubernetes. Run as many as you need."""
    from binders.role import run_binder

    run_roles(settings, run_binder)


@with_listed_settings
def webhook(settings: Settings) -> None:
    """Complete new GPU pods, send them to Allot, and deny those that cannot run."""
    from scheduler.webhook.role import run_webhook

    run_roles(settings, run_webhook)


@with_listed_settings
def run(settings: Settings) -> None:
    """Run a watcher, a scheduler and a binder in one process."""
    from binders.role import run_binder
    from scheduler.role import run_scheduler
    from watchers.role import run_watcher

    run_roles(settings, run_watcher, run_scheduler, run_binder)
