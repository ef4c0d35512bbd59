// Why a message has woken nobody, and what the person can do about that.

import { button, resumeButton, unpause } from "./actions.js";
import { writeButton } from "./compose.js";

const NEXT_TURN = "It is shown at the next turn. A task from you starts one.";

// By reason. The others hold nothing back, or are meant to wake nobody.
const FIXES = {
  "not-in-wake-list": ({ from, to }, agent) => {
    if (!agent) return `Its owner can add ${from} to ${to}'s wake list.`;
    const flags = [...agent.wake, from].map((name) => `--wake ${name}`).join(" ");
    return `To let ${from} wake it: \`antline agent add ${to} ${flags}\`.`;
  },
  paused: () => "End the pause.",
  stopped: () => "Resume it, or write to it.",
  "breaker-tripped": () => "Resume it, or write to it.",
  error: () => "Check the provider's key and quota, then resume it.",
  retrying: () => "Check the provider's key and quota.",
  blocked: () => "Answer the prompt in its session.",
  unresponsive: () => "Bring its host back to the foreground, or restart it.",
  acknowledgement: () => NEXT_TURN,
  "thread-closed": () => NEXT_TURN,
  "wake-budget": () => "It starts a turn once `wake_budget_s` has passed. A task does so at once.",
  "cannot-wake": () => "It has to ask for its mail, or be prompted in its own session.",
  "no-session": ({ to }) => `Start it: \`antline run ${to} -- HOST\`.`,
  "in-fleet": () => "Start that machine, and antline on it.",
  removed: ({ to }) => `\`antline agent add ${to}\` brings it back, with this mail.`,
};

/** What would release a message that is held: `text`, and any `button`. Otherwise null. */
export function remedy(message, { status }) {
  const { state, to } = message;
  const reason = message.reason ?? (state === "stored" && "no-session");
  if (!["pending", "delivered", "stored"].includes(state) || !Object.hasOwn(FIXES, reason)) {
    return null;
  }
  const agent = status.agents.find((each) => each.name === to);
  const text = FIXES[reason](message, agent);
  if (state !== "pending") return { text: `On ${to}'s node: ${text}` };
  return { text, button: agent && buttonFor(reason, to) };
}

function buttonFor(reason, to) {
  if (reason === "paused") return button("Unpause", to, () => unpause(to), { key: reason });
  if (["stopped", "breaker-tripped", "error"].includes(reason)) return resumeButton(to);
  const wakes = ["not-in-wake-list", "acknowledgement", "thread-closed", "wake-budget"];
  return wakes.includes(reason) && writeButton(to);
}
