import { byId, element, number, percent, podButton } from "./dom.js";

const MOST_ROWS = 30;
const MOST_PODS = 8;
const drawn = new Map();

// A panel is left alone while its content is the same, so that focus and selected text survive.
function fill(id, items, empty, draw) {
  const content = JSON.stringify(items);
  if (drawn.get(id) === content) return;
  drawn.set(id, content);
  const rows = items.length ? items.slice(0, MOST_ROWS).map(draw) : [element("p", "quiet", empty)];
  byId(id).replaceChildren(...rows, more(items.length - MOST_ROWS));
}

const more = (count) => (count > 0 ? element("span", "quiet", `and ${number(count)} more; search to find one`) : "");
const heading = (left, right) => element("h3", "", element("span", "", left), element("small", "", right));

function podList(paths) {
  const buttons = paths.slice(0, MOST_PODS).map((path) => podButton(path, "chip"));
  return element("div", "chips", ...buttons, more(paths.length - MOST_PODS));
}

function meter(part, whole, className = "") {
  const level = element("i", className);
  level.style.width = whole ? percent(part, whole) : "100%";
  return element("div", "meter", level);
}

export function drawTotals({ nodes, pending }) {
  const cards = nodes.flatMap((node) => node.cards);
  const sum = (field) => cards.reduce((total, card) => total + card[field], 0);
  const used = Math.round((100 * sum("used_memory_mib")) / (sum("memory_mib") || 1));
  const totals = { nodes: nodes.length, cards: cards.length, "GPU memory booked": `${used}%`, pending: pending.length };
  const pair = ([name, value]) => element("div", "", element("dt", "", name), element("dd", "", number(value)));
  byId("totals").replaceChildren(...Object.entries(totals).map(pair));
}

export function drawPending(pending, matches) {
  const groups = new Map();
  for (const { pod, reason, message } of pending.filter((each) => matches(each.pod))) {
    const key = `${reason}\n${message}`;
    if (!groups.has(key)) groups.set(key, { reason, message, pods: [] });
    groups.get(key).pods.push(pod);
  }
  const largestFirst = [...groups.values()].sort((a, b) => b.pods.length - a.pods.length);
  fill("pending", largestFirst, "No pod waits.", ({ reason, message, pods }) =>
    element(
      "div",
      "row",
      heading(reason || "In the queue", `${number(pods.length)} pod${pods.length > 1 ? "s" : ""}`),
      element("p", "", message),
      podList(pods),
    ),
  );
}

export function drawGangs(gangs, matches) {
  const shown = gangs.filter((gang) => matches(gang.name) || gang.pods.some(matches));
  fill("gangs", shown, "No gangs.", ({ name, minimum, placed, waiting, holding, pods }) => {
    const state = [`${placed} placed`, waiting && `${waiting} waiting`, holding && `${holding} holding room`];
    const figures = `minimum ${minimum}: ${state.filter(Boolean).join(", ")}`;
    return element("div", "row", heading(name, figures), meter(placed, minimum), podList(pods));
  });
}

export function drawQuotas(quotas, matches) {
  const shown = quotas.filter((quota) => matches(`${quota.namespace}/${quota.name}`));
  fill("quotas", shown, "No GPU quotas.", ({ namespace, name, limits, warning }) => {
    const uses = limits.flatMap(({ resource, used, limit, unit }) => [
      element("p", "", `${resource}: ${number(used)} of ${number(limit)} ${unit}`),
      meter(used, limit, used >= limit ? "full" : ""),
    ]);
    return element("div", "row", heading(`${namespace}/${name}`, ""), ...uses, warning && element("p", "problem", warning));
  });
}

export function drawWhy(path, why) {
  byId("why").hidden = !path;
  fill("why", path ? [[path, why]] : [], "", () => {
    const close = podButton("", "close", "×");
    close.ariaLabel = "Close";
    const state = why.error ? "" : `${why.state}${why.node ? ` on ${why.node}` : ""}`;
    const cards = (why.cards ?? []).map((c) => `${c.container}: ${number(c.memory_mib)} MiB and ${c.cores} cores of ${c.card}`);
    const lines = [...cards, why.error, why.message, ...(why.notes ?? []), why.warning, why.protection, why.preemption].filter(Boolean);
    const link = /^https?:/.test(why.trace_url ?? "") && element("a", "", "Open its trace");
    if (link) Object.assign(link, { href: why.trace_url, target: "_blank" });
    return element("div", "row", close, heading(path, state), ...lines.map((line) => element("p", "", line)), link);
  });
}
