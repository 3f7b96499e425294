import { byId } from "./dom.js";
import { drawMap } from "./map.js";
import { drawGangs, drawPending, drawQuotas, drawTotals, drawWhy } from "./panels.js";

let state = null;
let chosen = "";
let wake = () => {};
let moved = false;

function moment() {
  if (!state?.span || byId("slider").value === byId("slider").max) return {};
  const [start, end] = state.span;
  return { at: start + ((end - start) * byId("slider").value) / byId("slider").max };
}

async function ask(route, query) {
  try {
    const response = await fetch(`api/${route}?${new URLSearchParams({ ...query, ...moment() })}`);
    return response.status === 204 ? null : await response.json();
  } catch {
    return { error: "allot dashboard does not answer. Is it still running?" };
  }
}

function draw() {
  if (!state) return;
  const text = byId("search").value.trim().toLowerCase();
  const matches = (name) => name.toLowerCase().includes(text);
  drawTotals(state);
  drawMap(state.nodes, matches);
  drawPending(state.pending, matches);
  drawGangs(state.gangs, matches);
  drawQuotas(state.quotas, matches);
  byId("timeline").hidden = !state.span;
  byId("moment").textContent = new Date(state.at * 1000).toISOString().replace("T", " ").replace("Z", " UTC");
}

async function explain() {
  const path = chosen;
  const why = path && (await ask("why", { pod: path }));
  if (path === chosen) drawWhy(path, why);
}

async function follow() {
  for (;;) {
    const started = performance.now();
    moved = false;
    const answer = await ask("state", { since: state?.version ?? "" });
    if (answer && !answer.error) {
      state = answer;
      draw();
      await explain();
    }
    const notice = answer?.error ? `Not up to date: ${answer.error}` : state.notice;
    Object.assign(byId("notice"), { textContent: notice, hidden: !notice, className: answer?.error ? "problem" : "" });
    // A large cluster is asked less often, so that the page stays responsive.
    const pause = moved ? 0 : Math.max(1000, 4 * (performance.now() - started));
    await new Promise((resolve) => setTimeout((wake = resolve), pause));
  }
}

byId("search").addEventListener("input", draw);
byId("slider").addEventListener("input", () => {
  moved = true;
  wake();
});
document.addEventListener("click", ({ target }) => {
  if (target.dataset.pod === undefined) return;
  chosen = target.dataset.pod;
  explain().then(() => chosen && byId("why").scrollIntoView({ block: "nearest" }));
});
follow();
