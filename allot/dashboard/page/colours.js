// No two namespaces share a colour. Those with the most memory get one, and the rest are plain.
import { byId, element, redraw } from "./dom.js";

const HUES = [212, 135, 28, 275, 178, 335, 62, 0, 245, 95];
const hues = new Map(); // A namespace keeps its hue for as long as it has one.

const namespaceOf = (pod) => pod.split("/")[0];
export const hueOf = (pod) => hues.get(namespaceOf(pod));

export function colour(share, hue) {
  if (hue === undefined) share.classList.add("plain");
  else share.style.setProperty("--hue", hue);
  return share;
}

export function drawKey(shares) {
  const sizes = new Map();
  for (const { pod, memory_mib } of shares)
    sizes.set(namespaceOf(pod), (sizes.get(namespaceOf(pod)) ?? 0) + memory_mib);
  const largest = [...sizes.keys()]
    .sort((a, b) => sizes.get(b) - sizes.get(a))
    .slice(0, HUES.length)
    .sort();
  for (const namespace of hues.keys()) if (!largest.includes(namespace)) hues.delete(namespace);
  const unused = HUES.filter((hue) => ![...hues.values()].includes(hue));
  for (const namespace of largest) if (!hues.has(namespace)) hues.set(namespace, unused.shift());
  const others = sizes.size - largest.length;
  const entry = (text, hue) => element("span", "", colour(element("i", "share"), hue), text);
  redraw(byId("namespaces"), [[...hues], others], () => [
    ...largest.map((namespace) => entry(namespace, hues.get(namespace))),
    others > 0 && entry(`${others} more; search for one to colour it`),
  ]);
}
