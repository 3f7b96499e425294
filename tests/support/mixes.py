"""Random clusters and pods that differ in all that least-waste weighs."""

from tests.support.builders import a_container, a_node, a_pod


def random_nodes(dice):
    kinds = [{"type": "T4", "devmem": 15_360, "count": 3}, {"type": "A100", "devmem": 81_920}, {}]
    return [a_node(f"n{i}", dice.choices(kinds, k=dice.choice([0, 2, 4, 8]))) for i in range(14)]


def a_random_pod(name, dice):
    def container():
        return a_container(
            cpu=dice.choice([1, 4, 12]),
            **dice.choice(
                [
                    {},
                    {"cards": dice.choice([1, 2, 4])},
                    {"mib": dice.choice([1500, 4096, 9000, 30_000]), "cores": dice.choice([0, 20, 50, 100])},
                    {"percent": dice.choice([10, 33, 50]), "cards": dice.choice([1, 1, 2])},
                ]
            ),
        )

    models = {"nvidia.com/use-gputype": "T4"} if dice.random() < 0.2 else None
    init = [container()] if dice.random() < 0.1 else ()
    containers = [container() for _ in range(dice.choice([1, 1, 1, 2]))]
    return a_pod(name, containers=containers, init=init, annotations=models)
