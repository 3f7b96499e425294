"""`allot extender`."""

from allot.commands.options import with_listed_settings
from runtime.service import run_roles
from runtime.settings import Settings


@with_listed_settings
def extender(settings: Settings) -> None:
    """Give kube-scheduler's pods their cards. The watcher, scheduler and binder must run too."""
    from scheduler.extender.role import check_settings, run_extender

    check_settings(settings)
    run_roles(settings, run_extender)
