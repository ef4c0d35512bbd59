// What the person can do to the node, and the buttons that do it.

import { h } from "./dom.js";
import { Gone, command, watched } from "./node.js";
import { page, refresh, set, tell } from "./state.js";

const LATE = "The node has not answered. If it is frozen, it will not do this when it thaws.";

let aimedAt = null;

// A button that slides under a resting pointer is not the one that the person meant.
document.addEventListener("pointermove", ({ target }) => (aimedAt = target));
document.addEventListener("wheel", () => (aimedAt = null), { passive: true });
document.addEventListener("click", ({ target }) => {
  if (page.confirming && !target.closest(".confirms")) set({ confirming: null });
});

function isMeant({ currentTarget, pointerType, detail }) {
  if (detail > 1) return false; // The rest of a double click.
  if (pointerType !== "mouse" || !aimedAt || currentTarget.contains(aimedAt)) return true;
  aimedAt = null;
  tell("The page moved under the pointer, so nothing was done.", "warn");
  return false;
}

/** A button that acts. `about` completes its name for those who cannot see the row. */
export const button = (label, about, action, attributes = {}) =>
  h(
    "button",
    {
      "aria-label": about && `${label} ${about}`,
      disabled: Boolean(page.fault),
      onClick: (event) => isMeant(event) && action(),
      ...attributes,
    },
    label,
  );

/** A button for what cannot be undone: the first click on `what` only arms it. */
export function confirmed(what, [label, sureLabel], about, action) {
  const sure = page.confirming === what;
  const press = () => {
    set({ confirming: sure ? null : what });
    if (sure) action();
  };
  return button(sure ? sureLabel : label, about, press, {
    class: sure ? "confirms primary" : "confirms",
    onBlur: () => queueMicrotask(() => page.confirming === what && set({ confirming: null })),
  });
}

/** Do something on the node, and say how it went. */
export async function act(op, args, done) {
  try {
    await watched(command(op, args), () => tell(LATE, "warn"));
    tell(done);
  } catch (error) {
    tell(error.message + (error instanceof Gone ? " Check whether it was done." : ""), "bad");
  }
  refresh();
}

export function pause(agent) {
  const who = agent ?? "all agents, and any that are added";
  act("pause", { agent }, `Paused ${who}. A turn under way still finishes.`);
}

export const unpause = (agent) =>
  act("unpause", { agent }, `Unpaused ${agent ?? "all"}. A tripped breaker or a stop still holds.`);

export const resumeButton = (agent) =>
  button(
    "Resume",
    agent,
    () => act("resume", { agent }, `Resumed ${agent}: no breaker, stop or pause holds it now.`),
    { class: "primary", key: "resume" },
  );

/** `list` tells apart the buttons of a question that is in two lists. */
export const cancelButton = ({ id, seq }, list, label = "Cancel") =>
  confirmed(`${list} ${seq}`, [label, "Yes, close it"], id, () =>
    act("cancel", { id }, `Cancelled ${id}.`),
  );
