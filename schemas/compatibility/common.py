"""What the entries of several projects share."""

from schemas.compatibility.entry import Form, On
from schemas.gangs.duration import positive_seconds
from schemas.text import go_bool, go_int

POD, WORKLOAD, GROUP, NODE = (On.POD,), (On.WORKLOAD,), (On.POD_GROUP,), (On.NODE,)
QUEUE, QUOTA, KIND = (On.QUEUE,), (On.QUOTA,), (On.OWN_KIND,)
ANY = POD + WORKLOAD + GROUP

DURATION = Form(
    lambda text: bool(positive_seconds(text)) or text in ("0", "0s"), "a duration, such as 90s or 1h30m"
)
BOOLEAN = Form(lambda text: go_bool(text) is not None, "true or false. It counts as false")
INTEGER = Form(lambda text: go_int(text) is not None, "a whole number")

NAMES_QUEUE = "Its queue. Where this project's Queue CRD is absent, any but the default is reported."
TIMERS = "spec.preemptMinRuntime spec.reclaimMinRuntime"
TASK_ORDER = "Which of a gang's members start first. Victims among them go by priority and age."
