import { byId, element, hueOf, number, percent, podButton } from "./dom.js";

const DENSE_FROM = 60;
const tiles = new Map(); // A node's name -> its tile. A tile is filled only while it is near the screen.
const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => paint(Object.assign(target, { near: isIntersecting }))),
  { rootMargin: "400px" },
);

export function drawMap(nodes, matches) {
  const map = byId("map");
  const hasMatch = (node) => node.cards.some((card) => card.pods.some((each) => matches(each.pod)));
  const shown = nodes.filter((node) => matches(node.name) || hasMatch(node));
  const names = new Set(shown.map((node) => node.name));
  for (const [name, tile] of tiles) {
    if (names.has(name)) continue;
    watcher.unobserve(tile);
    tile.remove();
    tiles.delete(name);
  }
  map.classList.toggle("dense", shown.length >= DENSE_FROM);
  let next = map.firstChild;
  for (const node of shown) {
    const tile = tileOf(node.name);
    if (tile === next) next = next.nextSibling;
    else map.insertBefore(tile, next);
    tile.style.setProperty("--cards", node.cards.length);
    paint(Object.assign(tile, { node, matches: matches(node.name) ? () => true : matches }));
  }
  byId("nothing").hidden = shown.length > 0;
  byId("nothing").textContent = nodes.length ? "No node or pod on a card matches." : "The cluster has no nodes.";
}

function tileOf(name) {
  if (!tiles.has(name)) {
    tiles.set(name, element("article", "node"));
    watcher.observe(tiles.get(name));
  }
  return tiles.get(name);
}

function paint(tile) {
  const { node, matches, near } = tile;
  const lit = near && node.cards.flatMap((card) => card.pods.map((each) => matches(each.pod)));
  const content = JSON.stringify(near ? [node, lit] : node.name);
  if (content === tile.content) return;
  tile.content = content;
  if (!near) return tile.replaceChildren(element("h3", "", node.name));
  const models = [...new Set(node.cards.map((card) => card.model))].join(", ") || "no cards";
  const cpu = `${number(node.used_cpu_milli / 1000)}/${number(node.cpu_milli / 1000)} CPUs`;
  tile.classList.toggle("troubled", node.problems.length > 0);
  tile.replaceChildren(
    element("h3", "", node.name, element("small", "", `${models} · ${cpu}${node.lock ? " · locked" : ""}`)),
    ...[...node.problems, ...node.warnings].map((problem) => element("p", "problem", problem)),
    ...node.cards.map((card) => cardRow(card, matches)),
  );
}

function cardRow(card, matches) {
  const bar = element("div", "bar");
  let held = 0;
  for (const each of card.pods) {
    const share = podButton(each.pod, `share ${each.stage}${matches(each.pod) ? "" : " dim"}`, each.pod.split("/")[1]);
    share.title = `${each.pod}: ${number(each.memory_mib)} MiB, ${each.cores} cores, ${each.stage}`;
    share.style.width = percent(each.memory_mib, card.memory_mib);
    share.style.setProperty("--hue", hueOf(each.pod));
    if (each.stage === "held") {
      // Held room may still be in use, so it is drawn over the bar, from the right.
      share.style.right = percent(held, card.memory_mib);
      held += each.memory_mib;
    }
    bar.append(share);
  }
  const figures = card.state === "ok" ? `${Math.round((100 * card.used_memory_mib) / (card.memory_mib || 1))}%` : card.state;
  const row = element("div", `card ${card.state}`, element("span", "", `${card.index}`), bar, element("span", "", figures));
  row.title = `${card.id}: ${card.used_memory_mib}/${card.memory_mib} MiB, ${card.used_cores}/${card.cores} cores`;
  return row;
}
