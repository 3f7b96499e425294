// Says how old the page is. It runs by its own timer, since a request may hang for minutes.
import { byId, say, utc } from "./dom.js";

const PATIENCE_SECONDS = 8;
const SLOW = "allot dashboard does not answer in time";
let shown = null; // The status of what is drawn.
let heardAt = Date.now(); // Unlike performance.now(), it runs on while the machine sleeps.
let failure = "";

export function noteDrawn(status, askedAt) {
  [shown, heardAt, failure] = [status, askedAt, ""];
  drawFreshness();
}

export function noteFailure(error) {
  failure = error.message;
  drawFreshness();
}

function drawFreshness() {
  const silence = (Date.now() - heardAt) / 1000;
  const isRecording = !byId("timeline").hidden;
  const problem = failure || shown?.stale || (silence > PATIENCE_SECONDS && !isRecording ? SLOW : "");
  say("stale", problem && `Not up to date: ${problem}${/[.?]$/.test(problem) ? "" : "."}`);
  say("notice", shown?.notice ?? "");
  document.body.classList.toggle("stale", problem !== "");
  document.title = problem ? "Allot (not up to date)" : "Allot";
  say("updated", isRecording ? "" : lastUpdate(silence, problem));
}

function lastUpdate(silence, problem) {
  if (!shown?.updated_at) return "No update yet";
  const age = Math.max(0, shown.at - shown.updated_at + silence);
  const time = utc(shown.updated_at)
    .slice(age > 3600 ? 0 : 11, 19)
    .replace("T", " ");
  const ago = age < 120 ? `${Math.round(age)} s` : `${Math.round(age / 60)} min`;
  return `Updated ${time} UTC${problem ? `, ${ago} ago` : ""}`;
}

setInterval(drawFreshness, 500);
document.addEventListener("visibilitychange", drawFreshness);
