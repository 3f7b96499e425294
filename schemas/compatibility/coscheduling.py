"""The coscheduling plugin's labels and fields."""

from schemas import keys
from schemas.compatibility.common import (
    GROUP,
    POD,
)
from schemas.compatibility.entry import honoured, reported

_MIN_RESOURCES = reported(
    "spec.minResources",
    GROUP,
    "Allot admits a group whether or not these are free. Only its pods' requests count.",
    when=lambda _, raw: raw.get("apiVersion", "").startswith("scheduling.x-k8s.io/"),
    only="of this dialect",
)

COSCHEDULING = (
    honoured(keys.COSCHEDULING_GROUP, POD, "Its PodGroup."),
    honoured("spec.minMember", GROUP, "The gang's minimum."),
    _MIN_RESOURCES,
    reported(
        "spec.scheduleTimeoutSeconds",
        GROUP,
        "Allot reserves a gang's minimum at once, so no member waits for another.",
    ),
)
