// Draws the whole page from its state, whenever that changes.

import { button, pause } from "./actions.js";
import { agents, fleet } from "./agents.js";
import { answers } from "./answers.js";
import { compose, form } from "./compose.js";
import { h, render } from "./dom.js";
import { field } from "./field.js";
import { follow } from "./live.js";
import { map } from "./map.js";
import { alerts, needed, needs, questions } from "./needs.js";
import { Gone } from "./node.js";
import { age, chip, prose } from "./parts.js";
import { UNFILTERED, choose, page, set, view } from "./state.js";
import { conversations, matching } from "./threads.js";
import { tokens } from "./tokens.js";

const WAITING =
  "This page carries on by itself once the node is back. `antline dashboard` starts it, and opens a new page.";

function top({ data, fault }) {
  const { mesh, fleet, agents = [] } = data?.status ?? {};
  return h(
    "header.top",
    {},
    h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }),
    h("h1", {}, "antline"),
    h(
      "p.node",
      { id: "node" },
      fault ? chip("not live", "bad") : data && chip("live", "good"),
      mesh &&
        h("span", {}, mesh.listening ? `mesh on ${mesh.host}:${mesh.port}` : "mesh port shut"),
      fleet?.connected && h("span", {}, `in the fleet as ${fleet.name}`),
    ),
    h(
      "div.controls",
      {},
      data && button("Send a message", null, () => compose("new")),
      agents.length > 0 && button("Pause all", null, () => pause(), { class: "stop" }),
    ),
    h(
      "div",
      { id: "connection", role: "alert" },
      fault &&
        h(
          "p.banner",
          {},
          `${fault.message} `,
          data && h("span", { "aria-hidden": true }, `What is shown is ${age(data.now)} old. `),
          fault instanceof Gone && prose(WAITING),
        ),
    ),
  );
}

const panels = (data, rows) =>
  h(
    "main",
    { class: page.fault && "stale" },
    needs(data, rows),
    answers(data),
    h("div.column.left", {}, agents(data), tokens(data), map(data), fleet(data)),
    h("div.column.right", {}, conversations(data), questions(data), field(data), alerts(data)),
  );

function draw() {
  const { data, fault, toast } = page;
  // The thread is chosen once, so that newer mail does not take its place.
  const [latest] = data && !view.thread && !view.search.trim() ? matching(data.messages) : [];
  if (latest) return choose({ thread: latest.at(-1).id });
  const rows = data ? needed(data) : [];
  render(
    [
      top(page),
      data && panels(data, rows),
      data && form(data),
      h("div.toast", { id: "toast", role: "status", class: toast?.tone }, toast?.text),
    ],
    document.body,
  );
  document.title = fault
    ? "antline (not live)"
    : `${rows.length ? `(${rows.length}) ` : ""}antline`;
}

document.addEventListener("draw", draw);
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.closest("dialog")) return;
  if (key === "Escape" && page.confirming) set({ confirming: null });
  else if (key === "Escape") choose(UNFILTERED);
  else if (key === "/" && !target.matches("input")) document.getElementById("search")?.focus();
  else return;
  event.preventDefault();
});

draw();
follow();
