from allot.bench.work import as_facts, gpu_nodes, running_pods
from scheduler.core.placement.seats import view_of
from scheduler.dispatch.dispatcher import Dispatcher
from schemas.orders import ClearNomination
from schemas.policy import Policy


def test_a_new_leader_comes_to_every_bound_pod_although_not_at_once():
    pods = list(running_pods(20, 30))
    for pod in (pods[0], pods[-1]):
        pod["status"]["nominatedNodeName"] = "n0"
    dispatcher = Dispatcher(view_of(Policy(), as_facts([*gpu_nodes(20), *pods], Policy())))

    rounds = [dispatcher.orders(now) for now in (1, 1.1, 1.2)]

    cleared = [[order.ticket.name for order in each if isinstance(order, ClearNomination)] for each in rounds]
    assert cleared == [["r19-29"], ["r0-0"], []]
