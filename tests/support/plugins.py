"""A world in which hand-overs take time: a bind takes the node's lock, and the plugin frees it later."""

from allot.sandbox.plugin import PLUGIN_SECONDS, Throttle
from schemas import keys
from schemas.lock import LockTicket, lock_values
from schemas.orders import Bind
from schemas.text import to_json
from tests.support.binder import annotated
from tests.support.builders import a_node
from tests.support.recordings import RecordedWorld

_LEAST_SECONDS = 0.02


def a_node_taking(seconds, name="n", cards=8, noted=None):
    """`noted` is what Allot has measured before."""
    notes = {PLUGIN_SECONDS: str(seconds)} | ({} if noted is None else {keys.PLUGIN_SECONDS: str(noted)})
    return a_node(name, cards, annotations=notes)


class PluginWorld(RecordedWorld):
    """`api_seconds` is what a busy API server adds to each bind, and again to each plugin's work."""

    def __init__(self, *manifests, api_seconds=0, **policy):
        self._throttle, self._api_seconds = Throttle(), api_seconds
        self._agenda, self._taken = [], set()
        super().__init__(*manifests, **policy)

    def carry_out(self, order):
        if not isinstance(order, Bind):
            super().carry_out(order)
        elif order.ticket.order not in self._taken:
            self._taken.add(order.ticket.order)
            value = lock_values(order.ticket, self.now)[keys.NODE_LOCK]
            ticket = to_json(LockTicket(lock=value, ticket=order.ticket))
            self._annotate(order.node, {keys.NODE_LOCK: value, keys.LOCK_TICKET: ticket})
            self._after(self._api_seconds, lambda: self._bind(order))

    def serve(self):
        """Go on until every plugin is idle, and return how long that took."""
        began = self.now
        while self._agenda:
            self._agenda.sort(key=lambda entry: entry[0])
            self.now, step = self._agenda.pop(0)
            step()
            self.settle()
        return self.now - began

    def noted(self, node="n"):
        text = self.objects["node", node]["metadata"]["annotations"].get(keys.PLUGIN_SECONDS)
        return text and float(text)

    def _bind(self, order):
        super().carry_out(order)
        seconds = self._throttle.delay(self.objects["node", order.node], self.now) + self._api_seconds
        self._after(seconds, lambda: self._annotate(order.node, {keys.NODE_LOCK: None}))

    def _after(self, seconds, step):
        self._agenda.append((self.now + _LEAST_SECONDS + seconds, step))

    def _annotate(self, node, notes):
        self._binder._patch("node", node, annotated(notes))
