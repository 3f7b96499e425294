"""HAMi's labels and annotations."""

from schemas import keys
from schemas.compatibility.common import (
    NODE,
    POD,
    QUOTA,
)
from schemas.compatibility.entry import honoured, reported

HAMI = (
    honoured(
        "nvidia.com/gpu nvidia.com/gpumem nvidia.com/gpumem-percentage nvidia.com/gpucores",
        POD,
        "The request. So are the other vendors' resources.",
    ),
    honoured("nvidia.com/priority", POD, "The webhook passes it to the container."),
    honoured(
        "nvidia.com/use-gputype nvidia.com/nouse-gputype nvidia.com/use-gpuuuid nvidia.com/nouse-gpuuuid "
        "nvidia.com/numa-bind nvidia.com/vgpu-mode",
        POD,
        "Which cards it may get. So are the other vendors' annotations.",
    ),
    honoured(
        f"{keys.NODE_POLICY} {keys.CARD_POLICY} {keys.SCORING_WEIGHTS} {keys.NUMA_FIRST}",
        POD,
        "Which node and card it prefers.",
    ),
    honoured("hami.io/webhook", POD, "With `ignore`, here or on the namespace, the webhook leaves it alone."),
    honoured(
        keys.CARD_CORDON,
        NODE,
        "These cards, by id or index, take no new pods. An entry that names no card is reported.",
    ),
    reported(
        "cambricon.com/use-mlutype cambricon.com/nouse-mlutype birentech.com/use-biren "
        "birentech.com/nouse-biren vastaitech.com/use-va vastaitech.com/nouse-va",
        POD,
        "HAMi defines it, and does not read it either. Use a nodeSelector, or the cards' ids.",
    ),
    reported(
        "hami.io/numa-alignment",
        POD,
        "Allot does not choose a card again for the plugin. Use nvidia.com/numa-bind.",
    ),
    reported(
        "hami.io/overwrite-env",
        POD,
        "Allot's webhook hides cards from all containers that ask for none, or from none. Set overwrite_env.",
    ),
    honoured(keys.NODE_LOCK, NODE, "A node takes one pod with devices at a time."),
    honoured(
        "limits.nvidia.com/gpumem limits.nvidia.com/gpucores",
        QUOTA,
        "The namespace's limit. So are the other vendors'.",
    ),
    reported(
        "limits.nvidia.com/gpu limits.nvidia.com/gpumem-percentage "
        "limits.nvidia.com/gpumem-MODEL limits.nvidia.com/gpu-memory",
        QUOTA,
        "Nothing enforces them. Limit memory or cores, or write `requests.` for a count.",
    ),
)
