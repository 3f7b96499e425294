// Text from the cluster only ever becomes text nodes and attribute values.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;
export const utc = (seconds) => new Date(seconds * 1000).toISOString();
export const heading = (left, right) =>
  element("h3", "", element("span", "", left), element("small", "", right));
export const paragraphs = (lines, className = "") =>
  lines.filter(Boolean).map((line) => element("p", className, line));

// `target` is what a click selects: a pod, a queue, a node, or a node and one of its cards.
export function selector(target, className, ...children) {
  const button = element("button", `selects ${className}`, ...children);
  Object.assign(button.dataset, target);
  return button;
}

export function meter(part, whole, className = "") {
  const level = element("i", className);
  level.style.width = whole ? percent(part, whole) : "100%";
  return element("div", "meter", level);
}

// A live region is read out whenever it is written, even with the same text.
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

const drawn = new WeakMap();

// A part is left alone while its content is the same, so that selected text and a click under way survive.
export function redraw(part, content, draw) {
  const text = JSON.stringify(content);
  if (drawn.get(part) === text) return;
  drawn.set(part, text);
  part.replaceChildren(...draw().filter(Boolean));
}
