"""Tries every order in which the calls of some coroutines can reach a model of the API server."""

import json
import types
from functools import cache

from runtime.kube import JSON_PATCH, ApiError, Kube


@types.coroutine
def _answer_to(call):
    return (yield call)


class SteppedKube(Kube):
    """Each call suspends its coroutine, until the search has chosen to answer it."""

    def __init__(self):
        pass

    async def request(self, method, path, body=None, headers=None, query=None):
        is_json_patch = (headers or {}).get("Content-Type") == JSON_PATCH
        call = ("JSON_PATCH" if is_json_patch else method, path, json.dumps(body), "dryRun" in (query or {}))
        status, text = await _answer_to(call)
        if status != 200:
            raise ApiError(status, "")
        return json.loads(text)


def end_states(objects, actors):
    """Return each state of the objects, by path, in which all the actors can end.

    An actor makes a coroutine. It may stall before any call, and for any time.
    """

    @cache
    def next_call(actor, answers):
        coroutine = actors[actor]()
        try:
            for answer in (None, *answers):
                call = coroutine.send(answer)
        except StopIteration:
            return None
        coroutine.close()
        return call

    start = (json.dumps(objects, sort_keys=True), ((),) * len(actors))
    seen, unexplored, ends, serve = {start}, [start], set(), cache(_serve)
    while unexplored:
        stored, heard = unexplored.pop()
        calls = {
            actor: call
            for actor, answers in enumerate(heard)
            if answers is not None
            if (call := next_call(actor, answers))
        }
        if not calls:
            ends.add(stored)
        for actor, call in calls.items():
            after, answer = serve(stored, *call)
            answers = (*heard[actor], answer)
            # What an actor has heard no longer matters once it has ended.
            state = (
                after,
                (*heard[:actor], answers if next_call(actor, answers) else None, *heard[actor + 1 :]),
            )
            if state not in seen:
                seen.add(state)
                unexplored.append(state)
    return [json.loads(stored) for stored in ends]


def _serve(stored, method, path, text, is_dry_run):
    objects, body = json.loads(stored), json.loads(text)
    target = objects[path.removesuffix("/status").removesuffix("/binding")]
    if is_dry_run:
        return stored, (200, '{"metadata": {}}')
    if method != "GET":
        if status := _refusal(target, method, body):
            return stored, (status, "")
        _write(target, method, body)
    return json.dumps(objects, sort_keys=True), (200, json.dumps(target, sort_keys=True))


def _refusal(target, method, body):
    metadata = target["metadata"]
    if method == "JSON_PATCH":
        tests = (step for step in body if step["op"] == "test")
        return 422 if any(metadata["annotations"].get(_key(step)) != step["value"] for step in tests) else 0
    is_stale = body.get("metadata", {}).get("resourceVersion") not in (None, metadata["resourceVersion"])
    return 409 if is_stale or (method == "POST" and target["spec"].get("nodeName")) else 0


def _write(target, method, body):
    metadata = target["metadata"]
    if method == "JSON_PATCH":
        notes = {_key(step): step.get("value") for step in body if step["op"] != "test"}
    else:
        notes = body.get("metadata", {}).get("annotations", {})
        target["spec"] |= {"nodeName": body["target"]["name"]} if method == "POST" else body.get("spec", {})
        for condition in body.get("status", {}).get("conditions", ()):
            others = [each for each in target["status"]["conditions"] if each["type"] != condition["type"]]
            target["status"]["conditions"] = others if "$patch" in condition else [*others, condition]
    metadata["annotations"] = {key: text for key, text in (metadata["annotations"] | notes).items() if text}
    metadata["resourceVersion"] = str(int(metadata["resourceVersion"]) + 1)


def _key(step):
    return step["path"].rpartition("/")[2].replace("~1", "/")
