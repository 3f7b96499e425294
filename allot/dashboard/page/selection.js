// The panel of the selected pod, card, node or queue.
import { address, hasSelection, selectionIn } from "./address.js";
import { modelOf, poolCounts, poolProblems } from "./devices.js";
import { byId, element, heading, number, paragraphs, redraw, selector } from "./dom.js";
import { freeMib } from "./map.js";
import { aboutQueue } from "./queues.js";

export function drawSelection(state, why) {
  byId("why").hidden = !hasSelection(address);
  const node = state.nodes.find((each) => each.name === address.node);
  const restriction = state.restrictions.find((each) => each.node === address.node);
  const queue = state.queue_tree.queues.find((each) => each.id === address.queue);
  function about() {
    if (address.pod) return aboutPod(why);
    return address.queue ? aboutQueue(address.queue, queue) : aboutPlace(node, restriction);
  }
  redraw(byId("why"), [selectionIn(address), why, node, restriction, queue], () => {
    const close = selector({}, "close", "×");
    close.ariaLabel = "Close";
    return [element("div", "row", close, ...about())];
  });
}

function aboutPod(why) {
  if (why?.pod !== address.pod) return [heading(address.pod, "…")];
  if (why.error) return [heading(why.pod, ""), ...paragraphs([why.error])];
  const cards = why.cards.map(({ container, card, memory_mib, cores }) =>
    element(
      "p",
      "",
      `${container}: ${number(memory_mib)} MiB and ${cores} cores of `,
      selector({ node: why.node, card }, "link", card),
    ),
  );
  const devices = why.devices.map(({ claim, request, part, device, card }) =>
    element(
      "p",
      "",
      `Claim ${claim}, request ${request}: ${part} `,
      card ? selector({ node: why.node, card }, "link", device) : device,
    ),
  );
  const link = /^https?:/.test(why.trace_url) && element("a", "", "Open its trace");
  if (link) Object.assign(link, { href: why.trace_url, target: "_blank" });
  const lines = paragraphs([
    why.message,
    why.queue?.message,
    why.warning,
    why.preemption,
    why.moves,
    why.protection,
    ...why.notes,
  ]);
  const title = heading(why.pod, `${why.state}${why.node ? ` on ${why.node}` : ""}`);
  return [title, ...cards, ...devices, ...lines, link];
}

function aboutPlace(node, restriction = { closed: [], taints: [] }) {
  const card = node?.cards.find((each) => each.id === address.card);
  if (!node || (address.card && !card)) {
    return [
      heading(address.card || address.node, ""),
      ...paragraphs([`There is no such ${node ? "card" : "node"}.`]),
    ];
  }
  const closed = paragraphs(
    restriction.closed.map((cause) => `The node is ${cause}.`),
    "problem",
  );
  return card ? [...aboutCard(node, card), ...closed] : [...aboutNode(node, restriction.taints), ...closed];
}

function aboutCard(node, card) {
  const left = (all, used) => `${number(Math.max(0, all - used))} of ${number(all)}`;
  const memory = left(card.memory_mib, card.used_memory_mib);
  const slots = card.slots === null ? "" : `, ${left(card.slots, card.used_slots)} slots`;
  const free = `Free: ${memory} MiB, ${left(card.cores, card.used_cores)} cores${slots}.`;
  const shares = card.pods.map(({ pod, sharers, memory_mib, cores, stage }) =>
    element(
      "p",
      "",
      selector({ pod }, "link", pod),
      ...sharers.flatMap((sharer) => [", ", selector({ pod: sharer }, "link", sharer)]),
      ` ${number(memory_mib)} MiB, ${cores} cores, ${stage}`,
    ),
  );
  const claims = card.claims.map(
    ({ claim, memory_mib, cores }) =>
      `Claim ${claim} has ${number(memory_mib)} MiB and ${cores} cores, without a pod.`,
  );
  const takes = card.state === "tainted" ? "only claims that tolerate that" : "no new pods";
  return [
    heading(`${node.name}, card ${card.index}`, modelOf(card)),
    element("p", "quiet", card.id),
    element("p", "", free),
    card.state !== "ok" && element("p", "problem", `The card is ${card.state}, and takes ${takes}.`),
    ...shares,
    ...paragraphs(claims),
    ...kaiShares(node.kai_shares.filter((share) => share.card === card.id)),
  ];
}

function aboutNode(node, taints) {
  const gib = (bytes) => number(Math.round(bytes / 2 ** 30));
  const cpu = `${number(node.used_cpu_milli / 1000)} of ${number(node.cpu_milli / 1000)} CPUs`;
  const use = `Booked: ${cpu}, ${gib(node.used_memory_bytes)} of ${gib(node.memory_bytes)} GiB, for ${node.pods} pod(s).`;
  const tainted = taints.map(({ key, value, effect }) => `Taint ${key}${value ? `=${value}` : ""}:${effect}`);
  const cards = node.cards.map((card) =>
    element(
      "p",
      "",
      selector({ node: node.name, card: card.id }, "link", `Card ${card.index}`),
      ` ${card.state}, ${number(freeMib(card))} MiB free`,
    ),
  );
  const plugin = node.plugin_seconds ? [`Its device plugin takes ${node.plugin_seconds} s a pod.`] : [];
  return [
    heading(node.name, node.lock && "locked"),
    ...paragraphs([use, ...tainted, ...plugin, ...poolCounts(node.pools)]),
    ...paragraphs([...node.problems, ...poolProblems(node.pools), ...node.warnings], "problem"),
    ...cards,
    ...kaiShares(node.kai_shares),
  ];
}

function kaiShares(shares) {
  return shares.map(({ pod, memory_mib, card }) =>
    element(
      "p",
      "",
      "KAI gave ",
      selector({ pod }, "link", pod),
      ` ${memory_mib === null ? "a share" : `${number(memory_mib)} MiB`} of ${card}`,
    ),
  );
}
