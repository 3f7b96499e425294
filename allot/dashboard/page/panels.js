// The totals, and the lists beside the nodes.
import { matches, searched } from "./address.js";
import { byId, counted, element, heading, meter, number, paragraphs, redraw, selector, utc } from "./dom.js";

const MOST_ROWS = 40;
const MOST_PODS = 8;

export const more = (count) =>
  count > 0 && element("span", "quiet", `and ${number(count)} more; search to find one`);

function drawList(id, items, empty, drawRow) {
  const nothing = searched() ? "Nothing here matches." : empty;
  redraw(byId(id), [items, nothing], () =>
    items.length
      ? [...items.slice(0, MOST_ROWS).map(drawRow), more(items.length - MOST_ROWS)]
      : paragraphs([nothing], "quiet"),
  );
}

function podList(paths, count = paths.length) {
  const buttons = paths.slice(0, MOST_PODS).map((pod) => selector({ pod }, "chip", pod));
  return element("div", "chips", ...buttons, more(count - buttons.length));
}

export function drawTotals({ nodes, pending }) {
  const cards = nodes.flatMap((node) => node.cards);
  const sum = (field) => cards.reduce((total, card) => total + card[field], 0);
  const used = Math.floor((100 * sum("used_memory_mib")) / (sum("memory_mib") || 1)); // So that 100% means full.
  const totals = {
    nodes: nodes.length,
    cards: cards.length,
    "GPU memory booked": `${used}%`,
    pending: pending.length,
  };
  const pair = ([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", number(value)));
  redraw(byId("totals"), totals, () => Object.entries(totals).map(pair));
}

export function drawPods({ waiting, others }) {
  drawList("pending", waiting, "No pod waits.", ({ reason, message, pods, count }) =>
    element(
      "div",
      "row",
      heading(reason, counted(count, "pod")),
      element("p", "", message),
      podList(pods, count),
    ),
  );
  byId("others").parentElement.hidden = others.count === 0;
  redraw(byId("others"), others, () => [element("div", "row", podList(others.pods, others.count))]);
}

export function drawGangs({ gangs }) {
  const shown = gangs.filter((gang) => matches(gang.name) || gang.pods.some(matches));
  drawList("gangs", shown, "No gangs.", ({ name, minimum, placed, waiting, holding, pods }) => {
    const state = [`${placed} placed`, waiting && `${waiting} waiting`, holding && `${holding} holding room`];
    const figures = `minimum ${minimum}: ${state.filter(Boolean).join(", ")}`;
    return element("div", "row", heading(name, figures), meter(placed, minimum), podList(pods));
  });
}

export function drawHeld({ held }) {
  const shown = held.filter(({ holder, pods, nodes, borrowers }) =>
    [holder, ...pods, ...nodes, ...borrowers].some(matches),
  );
  byId("held").parentElement.hidden = shown.length === 0;
  drawList("held", shown, "", ({ holder, cause, nodes, cards, memory_mib, latest_start, borrowers }) => {
    const room = `${cards ? `${number(memory_mib)} MiB of ${counted(cards, "card")}` : "Room"} on ${counted(nodes.length, "node")}.`;
    const start = latest_start ? ` It starts by ${utc(latest_start).replace(".000", "")}.` : "";
    const lent = borrowers.length ? [element("p", "", "Meanwhile it is lent to:"), podList(borrowers)] : [];
    return element("div", "row", heading(holder, cause), element("p", "", room + start), ...lent);
  });
}

export function drawDifferences({ differences }) {
  const shown = differences
    .map((line) => ({ ...line, objects: matches(line.key) ? line.objects : line.objects.filter(matches) }))
    .filter(({ objects }) => objects.length > 0);
  byId("differences").parentElement.hidden = shown.length === 0;
  drawList("differences", shown, "", ({ key, treatment, objects }) =>
    element(
      "div",
      "row",
      heading(key, treatment),
      element("p", "", objects.slice(0, MOST_PODS).join(", ")),
      more(objects.length - MOST_PODS),
    ),
  );
}

export function drawQuotas({ quotas }) {
  const shown = quotas.filter((quota) => matches(`${quota.namespace}/${quota.name}`));
  const empty =
    "No ResourceQuota limits device memory or cores. Those on a count of devices are Kubernetes' own, and are not shown.";
  drawList("quotas", shown, empty, ({ namespace, name, scopes, limits, warning }) => {
    const uses = limits.flatMap(({ resource, used, limit, unit, unknown_pods }) => [
      element("p", "", `${resource}: ${number(used)} of ${number(limit)} ${unit}`),
      meter(used, limit, used >= limit ? "full" : ""),
      unknown_pods > 0 &&
        element("p", "problem", `${unknown_pods} pod(s) take an unknown amount of ${resource}.`),
    ]);
    return element(
      "div",
      "row",
      heading(`${namespace}/${name}`, scopes.join(", ")),
      ...uses,
      ...paragraphs([warning], "problem"),
    );
  });
}
