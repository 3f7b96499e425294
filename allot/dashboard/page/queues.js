// The tree of queues in cards, and the panel of one queue with all its resources.
import { matches } from "./address.js";
import { byId, counted, element, heading, paragraphs, redraw, selector } from "./dom.js";
import { more } from "./panels.js";

const MOST_QUEUES = 60;
const COLUMNS = ["quota", "share", "held", "borrowed", "waiting"];

function amount(use, field) {
  if (use[field] === null) return "–";
  const value = use.resource === "memory" ? use[field] / 2 ** 30 : use[field];
  return value.toLocaleString("en", { maximumFractionDigits: 2 });
}

function table(corner, columns, rows) {
  const titles = element("tr", "", ...[corner, ...columns].map((title) => element("th", "", title)));
  return element("table", "", titles, ...rows);
}

function row(title, use, columns) {
  const isAboveShare = use.borrowed > 0 && use.held > use.share;
  const cell = (field) =>
    element("td", isAboveShare && field === "held" ? "problem" : "", amount(use, field));
  return element("tr", "", Object.assign(element("th", "", title), { scope: "row" }), ...columns.map(cell));
}

// A queue that matches is shown with those above it and below it.
function found(queues) {
  const parents = new Map(queues.map((queue) => [queue.id, queue.parent]));
  const [matching, above] = [new Set(), new Set()];
  for (const { id, name, parent, namespaces } of queues) {
    if (!matching.has(parent) && ![name, ...namespaces].some(matches)) continue;
    matching.add(id);
    for (let each = parent; each; each = parents.get(each)) above.add(each);
  }
  return queues.filter(({ id }) => matching.has(id) || above.has(id));
}

export function drawQueues({ queue_tree }) {
  const shown = found(queue_tree.queues);
  byId("queues").parentElement.hidden = shown.length === 0;
  const hasSeveralDialects = new Set(queue_tree.queues.map((queue) => queue.dialect)).size > 1;
  redraw(byId("queues"), [shown, hasSeveralDialects], () => {
    const rows = shown.slice(0, MOST_QUEUES).map((queue) => {
      const name = hasSeveralDialects && !queue.depth ? queue.id : queue.name;
      const state = queue.state === "Open" ? "" : ` (${queue.state.toLowerCase()})`;
      const button = selector({ queue: queue.id }, queue.problem ? "link problem" : "link", name + state);
      button.style.marginLeft = `${10 * Math.min(queue.depth, 5)}px`;
      return row(button, queue.resources[0], COLUMNS);
    });
    return [element("div", "row", table("In cards", COLUMNS, rows), more(shown.length - MOST_QUEUES))];
  });
}

export function aboutQueue(id, queue) {
  if (!queue) return [heading(id, ""), ...paragraphs(["There is no such queue."])];
  const titleOf = (use) => (use.resource === "memory" ? `${use.title}, GiB` : use.title);
  const figures = (uses, columns) =>
    table(
      "",
      columns,
      uses.map((use) => row(titleOf(use), use, columns)),
    );
  const bounded = queue.resources.filter((use) => use.guarantee || use.limit !== null);
  return [
    heading(queue.display_name || queue.name, `${queue.state.toLowerCase()}, priority ${queue.priority}`),
    ...paragraphs([queue.problem, queue.remark], "problem"),
    ...paragraphs([
      `${counted(queue.pods, "pod")} placed, ${queue.waiting_pods} waiting.`,
      queue.namespaces.length > 0 && `Namespaces: ${queue.namespaces.join(", ")}`,
      !queue.reclaimable && "What it borrows is not reclaimed.",
    ]),
    figures(queue.resources, COLUMNS),
    bounded.length > 0 && figures(bounded, ["guarantee", "limit"]),
  ];
}
