"""Keeps each quota's warning in step with what is doubtful in it."""

from collections.abc import Iterable

from scheduler.core.allowances import warning_on
from scheduler.dispatch.errand import Errand, Want
from schemas.ledger import Table
from schemas.orders import WarnQuota
from schemas.quota import Quota


class QuotaWarnings(Errand):
    def noticed(self, table: Table, key: str) -> None:
        if table is Table.FACT and key in self.view.facts(Quota):
            self.review(key)

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        quota = self.view.facts(Quota).get(subject)
        if quota and (warning := warning_on(quota, self.view.vendors)) != quota.warning:
            order = WarnQuota(namespace=quota.namespace, name=quota.name, uid=quota.uid, warning=warning)
            yield Want(warning, lambda: order, urgent=False)
