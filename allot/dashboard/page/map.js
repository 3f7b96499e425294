// The nodes. A tile always has its name, and its cards only while it is near the screen or the focus.
import { markSelection, matches, searched } from "./address.js";
import { colour, drawKey, hueOf } from "./colours.js";
import { byId, element, number, paragraphs, percent, redraw, say, selector } from "./dom.js";
import { byDomain, titleOf } from "./domains.js";
import { modelOf, poolCounts, poolProblems } from "./devices.js";
import { keepingFocus } from "./focus.js";

const DENSE_FROM = 60;
const tiles = new Map(); // By the node's name.
const watcher = new IntersectionObserver(
  (entries) =>
    keepingFocus(() =>
      entries.forEach(({ target, isIntersecting }) =>
        paint(Object.assign(target, { isNear: isIntersecting })),
      ),
    ),
  { scrollMargin: "400px" },
);

export const freeMib = (card) => Math.max(0, card.memory_mib - card.used_memory_mib);
const isLit = (isNodeFound, card, share) =>
  isNodeFound || [card.id, share.pod, ...share.sharers].some(matches);
const isFoundCard = (card) => matches(card.id) || card.claims.some(({ claim }) => matches(claim));
const litShares = ({ node, isFound }) =>
  node.cards.flatMap((card) => card.pods.filter((share) => isLit(isFound, card, share)));
const isShown = (place) =>
  place.isFound || place.node.cards.some(isFoundCard) || litShares(place).length > 0;

export function drawMap({ nodes, domains, restrictions, pools }) {
  const shown = byDomain(nodes, domains)
    .map(({ node, path }) => ({
      node,
      path,
      isFound: matches(node.name) || path.some((domain) => domain.name && matches(titleOf(domain))),
    }))
    .filter(isShown);
  const closed = new Map(restrictions.map((each) => [each.node, each.closed.join(", ")]));
  drawKey(shown.flatMap(litShares));
  removeTilesBut(new Set(shown.map(({ node }) => node.name)));
  const titled = new Set();
  const parts = [];
  for (const { node, path, isFound } of shown) {
    for (const domain of path) {
      if (!titled.has(domain)) parts.push(domainHeading(domain));
      titled.add(domain);
    }
    const tile = Object.assign(tileOf(node.name), { node, isFound, closed: closed.get(node.name) ?? "" });
    tile.style.setProperty("--cards", node.cards.length);
    paint(tile);
    parts.push(tile);
  }
  byId("map").classList.toggle("dense", shown.length >= DENSE_FROM);
  arrange(parts);
  say("pools", [...poolCounts(pools), ...poolProblems(pools)].join(" "));
  const nothing = searched()
    ? "No domain, node, card or pod on a card matches."
    : "The cluster has no nodes.";
  say("nothing", shown.length ? "" : nothing);
}

// Tiles that are in order already stay where they are, and so keep the focus and the scroll position.
function arrange(parts) {
  const map = byId("map");
  for (const old of map.querySelectorAll(".domain")) old.remove();
  let next = map.firstChild;
  for (const part of parts) {
    if (part === next) next = next.nextSibling;
    else map.insertBefore(part, next);
  }
}

function domainHeading(domain) {
  const idle =
    domain.name && element("small", "", `${number(domain.idle_cards)} of ${number(domain.cards)} cards idle`);
  return element("h2", domain.depth ? "domain" : "domain widest", titleOf(domain), idle);
}

export function showNode(name) {
  tiles.get(name)?.scrollIntoView({ block: "nearest" });
}

function removeTilesBut(names) {
  for (const [name, tile] of tiles) {
    if (names.has(name)) continue;
    watcher.unobserve(tile);
    tile.remove();
    tiles.delete(name);
  }
}

function tileOf(name) {
  if (!tiles.has(name)) {
    const title = element("h3", "", selector({ node: name }, "", name), element("small"), element("strong"));
    tiles.set(name, element("article", "node", title, element("div")));
    watcher.observe(tiles.get(name));
  }
  return tiles.get(name);
}

function neighbour(tile, direction) {
  const all = [...byId("map").querySelectorAll(".node")];
  return all[all.indexOf(tile) + direction];
}

function paint(tile) {
  const { node, isFound, closed } = tile;
  if (!tile.isNear && !tile.contains(document.activeElement)) return redraw(tile.lastChild, null, () => []);
  const models = [...new Set(node.cards.map(modelOf))].join(", ") || "no cards";
  const cpu = `${number(node.used_cpu_milli / 1000)}/${number(node.cpu_milli / 1000)} CPUs`;
  tile.querySelector("small").textContent = `${models} · ${cpu}${node.lock ? " · locked" : ""}`;
  tile.querySelector("strong").textContent = closed;
  tile.classList.toggle("closed", closed !== "");
  tile.classList.toggle("troubled", node.problems.length > 0);
  const hues = node.cards.flatMap((card) => card.pods.map((share) => hueOf(share.pod)));
  redraw(tile.lastChild, [node, hues, isFound, searched()], () => [
    ...paragraphs([...node.problems, ...poolProblems(node.pools), ...node.warnings], "problem"),
    ...node.cards.map((card) => cardRow(node, card, isFound)),
    ...paragraphs(poolCounts(node.pools), "quiet"),
  ]);
  markSelection(tile);
}

function cardRow(node, card, isNodeFound) {
  const figure = card.state === "ok" ? number(freeMib(card)) : card.state;
  const button = selector(
    { node: node.name, card: card.id },
    "",
    element("span", "", `${card.index}`),
    element("span", "", figure),
  );
  button.ariaLabel = `Card ${card.index}: ${card.state === "ok" ? `${figure} MiB free` : figure}`;
  const bar = element("div", "bar");
  let held = 0;
  for (const each of card.pods) {
    const className = `share ${each.stage}${isLit(isNodeFound, card, each) ? "" : " dim"}`;
    const pods = [each.pod, ...each.sharers];
    const names = pods.map((pod) => pod.split("/")[1]).join("+");
    const share = selector({ pod: each.pod, on: card.id }, className, names);
    share.title =
      share.ariaLabel = `${pods.join(", ")}: ${number(each.memory_mib)} MiB, ${each.cores} cores, ${each.stage}`;
    share.style.width = percent(each.memory_mib, card.memory_mib);
    if (each.stage === "held") {
      // Held room may still be in use, so it is drawn over the bar, from the right.
      share.style.right = percent(held, card.memory_mib);
      held += each.memory_mib;
    }
    bar.append(colour(share, hueOf(each.pod)));
  }
  for (const { claim, memory_mib } of card.claims) {
    const share = element("span", "share claim", `claim ${claim.split("/")[1]}`);
    share.style.width = percent(memory_mib, card.memory_mib);
    bar.append(share);
  }
  return element("div", `card ${card.state}${searched() && isFoundCard(card) ? " found" : ""}`, button, bar);
}

// Tab can outrun the observer, and would then pass over a tile's cards.
byId("map").addEventListener("focusin", ({ target }) => {
  const tile = target.closest(".node");
  for (const each of [neighbour(tile, -1), tile])
    if (each && !each.isNear) paint(Object.assign(each, { isNear: true }));
});

byId("map").addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!direction || event.altKey) return;
  event.preventDefault();
  neighbour(event.target.closest(".node"), direction)?.querySelector("button").focus();
});
