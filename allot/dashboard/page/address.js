// What the reader is looking at. It is kept in the page's address, so that a link shows the same.
const SELECTING = ["pod", "node", "card", "queue"];
const FIELDS = ["search", ...SELECTING, "at", "kind"];

export const address = {};

export function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const field of FIELDS) address[field] = query.get(field) ?? "";
  if (!Number.isFinite(Number(address.at))) address.at = "";
}

// Only a new selection is a step for the browser's Back button.
export function writeAddress(changes) {
  const isStep = SELECTING.some((field) => field in changes && changes[field] !== address[field]);
  Object.assign(address, changes);
  const query = `${queryOf(address)}`;
  history[isStep ? "pushState" : "replaceState"](null, "", query ? `?${query}` : location.pathname);
}

export const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== ""));
export const searched = () => address.search.trim().toLowerCase();
export const matches = (name) => name.toLowerCase().includes(searched());

export const selectionIn = (fields) =>
  Object.fromEntries(SELECTING.map((field) => [field, fields[field] ?? ""]));
export const hasSelection = (fields) => SELECTING.some((field) => fields[field]);

export function markSelection(within) {
  for (const button of within.querySelectorAll(".selects")) {
    const isSelected = SELECTING.every((field) => (button.dataset[field] ?? "") === address[field]);
    button.ariaCurrent = isSelected && hasSelection(address) ? "true" : null;
  }
}
