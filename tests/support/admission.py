"""Admission policies that deny writes to pods."""

UPDATE = {"operations": ["UPDATE"], "resources": ["pods"]}
STATUS = {"operations": ["UPDATE"], "resources": ["pods/status"]}
BINDING = {"operations": ["CREATE"], "resources": ["pods/binding"]}
REFUSAL = "the pod is under review"


def denying(name, rule, unless):
    """Return a policy and its binding. `unless` is the CEL expression of the requests that pass."""
    admission = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    policy = {
        "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], **rule}]},
        "validations": [{"expression": unless, "message": REFUSAL}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        admission | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        admission | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


def denying_by_name():
    """Deny a pod what the words of its name say, as in no-update-no-status-1 or no-real-binding."""
    rules = {"update": UPDATE, "status": STATUS, "binding": BINDING}
    manifests = denying(
        "real-binding", BINDING, "request.dryRun || !request.name.contains('no-real-binding')"
    )
    for word, rule in rules.items():
        manifests += denying(word, rule, f"!request.name.contains('no-{word}')")
    return manifests
