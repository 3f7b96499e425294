// Text from the cluster only ever becomes text nodes and attribute values.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const percent = (part, whole) => `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;

export function podButton(path, className, label = path) {
  const button = element("button", className, label);
  button.dataset.pod = path;
  return button;
}

// Neighbouring hashes land far apart on the wheel.
export function hueOf(path) {
  let hash = 0;
  for (const letter of path.split("/")[0]) hash = (hash * 31 + letter.codePointAt(0)) % 9973;
  return (hash * 137.5) % 360;
}
