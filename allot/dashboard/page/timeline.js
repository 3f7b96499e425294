// The controls of a recording: a slider, marks for its events, steps between them, and a time field.
import { address } from "./address.js";
import { byId, element, percent, redraw, say, utc } from "./dom.js";
import { ask } from "./server.js";

let span = null;
let events = null;
let complaint = ""; // Of the time that was typed last.

export function drawTime(state) {
  span = state.span;
  byId("timeline").hidden = !span;
  if (!span) return;
  const [start, end] = span;
  const wanted = address.at === "" ? end : Number(address.at);
  byId("slider").value = (byId("slider").max * (wanted - start)) / (end - start || 1);
  byId("slider").ariaValueText = utc(state.at);
  byId("kind").value = address.kind;
  const isTyping =
    document.activeElement === byId("moment") && byId("moment").value !== byId("moment").defaultValue;
  if (!isTyping) byId("moment").value = byId("moment").defaultValue = utc(state.at);
}

export function drawEvents(around) {
  events = around;
  const [start, end] = span;
  redraw(byId("marks"), events.marks, () =>
    events.marks.map(({ at, kind, text }) => {
      const mark = Object.assign(element("i", `of-${kind}`), { title: text });
      mark.dataset.at = at;
      mark.style.left = percent(at - start, end - start);
      return mark;
    }),
  );
  // A button that is truly disabled would drop the focus.
  for (const direction of ["previous", "next"]) byId(direction).ariaDisabled = events[direction] === null;
  const here = [...events.here, events.more_here > 0 && `And ${events.more_here} more.`]
    .filter(Boolean)
    .join(" ");
  say("happening", complaint || here || (events.marks.length ? "" : "No such event is in the recording."));
}

export function listenToTimeline(navigate, showAddress) {
  function goTo(at) {
    complaint = "";
    navigate({ at: `${at}` });
  }
  // Browsers limit how often the address may be written, so that waits for the end of a drag.
  byId("slider").addEventListener("input", ({ target }) => {
    address.at = `${span[0] + ((span[1] - span[0]) * target.value) / target.max}`;
    showAddress();
  });
  byId("slider").addEventListener("change", () => goTo(address.at));
  byId("marks").addEventListener("click", ({ target }) => target.dataset.at && goTo(target.dataset.at));
  byId("kind").addEventListener("change", ({ target }) => navigate({ kind: target.value }));
  for (const direction of ["previous", "next"]) {
    byId(direction).addEventListener("click", () => events?.[direction] && goTo(events[direction]));
  }
  byId("moment").addEventListener("change", async ({ target }) => {
    try {
      const { at } = await ask("moment", { text: target.value });
      target.defaultValue = target.value;
      goTo(at);
    } catch (error) {
      complaint = `${error.message}.`;
      say("happening", complaint);
    }
  });
}
