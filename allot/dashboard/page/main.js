import {
  address,
  hasSelection,
  markSelection,
  readAddress,
  searched,
  selectionIn,
  writeAddress,
} from "./address.js";
import { byId } from "./dom.js";
import { bookmark, keepingFocus } from "./focus.js";
import { noteDrawn, noteFailure } from "./freshness.js";
import { drawMap, showNode } from "./map.js";
import { drawDifferences, drawGangs, drawHeld, drawPods, drawQuotas, drawTotals } from "./panels.js";
import { drawQueues } from "./queues.js";
import { drawSelection } from "./selection.js";
import { ask } from "./server.js";
import { drawEvents, drawTime, listenToTimeline } from "./timeline.js";

const STATUS_PATIENCE_SECONDS = 5;
let state = null;
let details = null;
let detailsFor = ""; // The version and the address that they were asked for.
let hasMoved = false; // The address has changed since the last update began.
let wake = () => {};
let backToOpener = null;

function draw() {
  if (!state) return;
  keepingFocus(() => {
    for (const part of [
      drawTotals,
      drawTime,
      drawMap,
      drawQueues,
      drawGangs,
      drawHeld,
      drawQuotas,
      drawDifferences,
    ])
      part(state);
    drawPods(details);
    drawSelection(state, details.why);
  });
  markSelection(document);
}

async function update() {
  const askedAt = Date.now();
  const { at, pod, kind } = address;
  const search = searched();
  // A recording may take long to read, and does not age.
  let status = await ask("status", { at }, at === "" && !state?.span ? STATUS_PATIENCE_SECONDS : undefined);
  let latest = state;
  if (status.version !== state?.version) status = latest = await ask("state", { at });
  const wanted = JSON.stringify([status.version, search, pod, kind]);
  if (wanted === detailsFor) return noteDrawn(status, askedAt);
  const isFirst = !state;
  [state, details] = [latest, await ask("details", { at, search, pod })];
  draw();
  noteDrawn(status, askedAt);
  if (isFirst) showNode(address.node || details.why?.node);
  if (state.span) drawEvents(await ask("events", { at, search, kind }));
  detailsFor = wanted;
}

async function follow() {
  for (;;) {
    const started = performance.now();
    hasMoved = false;
    const wasUpdated = await update().then(() => true, noteFailure);
    // A large cluster is asked less often, so that the page stays responsive.
    const pause = wasUpdated ? Math.min(2500, Math.max(1000, 2 * (performance.now() - started))) : 1000;
    await new Promise((resolve) => setTimeout((wake = resolve), hasMoved ? 0 : pause));
  }
}

function showAddress() {
  if (byId("search").value !== address.search) byId("search").value = address.search;
  draw();
  hasMoved = true;
  wake();
}

function navigate(changes) {
  writeAddress(changes);
  showAddress();
}

function select(button) {
  if (!hasSelection(button.dataset)) return closeSelection();
  const isFromPanel = byId("why").contains(button);
  if (!isFromPanel) backToOpener = bookmark(button);
  navigate(selectionIn(button.dataset));
  if (isFromPanel) showNode(address.node);
  byId("why").focus({ preventScroll: true });
}

function closeSelection() {
  const hadFocus = byId("why").contains(document.activeElement);
  navigate(selectionIn({}));
  if (hadFocus) backToOpener ? backToOpener() : byId("nodes").focus();
}

byId("search").addEventListener("input", ({ target }) => navigate({ search: target.value }));
document.addEventListener(
  "click",
  ({ target }) => target.closest(".selects") && select(target.closest(".selects")),
);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.preventDefault();
    if (hasSelection(address)) closeSelection();
    else navigate({ search: "" });
  } else if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").focus();
  }
});
document.addEventListener("visibilitychange", () => wake());
window.addEventListener("popstate", () => {
  readAddress();
  showAddress();
});
listenToTimeline(navigate, showAddress);
readAddress();
showAddress();
follow();
