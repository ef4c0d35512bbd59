// Who talks to whom, drawn from the messages that are shown.

import { h } from "./dom.js";
import { now } from "./node.js";
import { TONES, card, count, empty, heading, hue, initial, outcome, standing } from "./parts.js";
import { reveal, view } from "./state.js";

const WIDTH = 520;
const RADIUS = 19;
const MOST = 12; // Names, with twice as many lines. More would be a tangle.
const RECENT_S = 3;
const LABEL = 14; // Characters.

export const map = (data) => card("map", "Who talks to whom", ...drawing(data));

function drawing({ status, messages, peers, me }) {
  const traffic = new Map(status.agents.map((agent) => [agent.name, 0]));
  for (const name of messages.flatMap((each) => [each.from, each.to])) {
    traffic.set(name, (traffic.get(name) ?? 0) + 1);
  }
  if (!traffic.size) {
    const next = "`antline demo --dashboard` shows two agents at work. It needs no API key.";
    return [heading("Who talks to whom"), empty("Nobody yet", next)];
  }
  const weight = (name) => (name === view.agent ? Infinity : traffic.get(name));
  const busiest = [...traffic.keys()].sort((a, b) => weight(b) - weight(a)).slice(0, MOST);
  const drawn = messages.filter(
    (m) => m.from !== m.to && busiest.includes(m.from) && busiest.includes(m.to),
  );
  const names = seated(busiest.sort(), drawn);
  const height = names.length <= 2 ? 90 : names.length <= 6 ? 250 : 340;
  const places = new Map(names.map((name, index) => [name, place(index, names.length, height)]));
  const lines = [...Map.groupBy(drawn, (each) => `${each.from} → ${each.to}`)]
    .sort((a, b) => b[1].length - a[1].length)
    .slice(0, 2 * MOST);
  const note =
    traffic.size > MOST
      ? `the busiest ${MOST} of ${traffic.size}`
      : peers.some((peer) => names.includes(peer.name)) && "dashed: on another node";
  return [
    heading("Who talks to whom", h("span.muted", {}, note)),
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${height}`, role: "group" },
      h(
        "g",
        {},
        lines.map(([key, mail]) => line(key, mail, places, height, lines.length <= 12)),
      ),
      h(
        "g",
        {},
        names.map((name) => dot(name, places, status.agents, peers, me)),
      ),
    ),
  ];
}

/** Those who talk sit side by side, so that few lines cross. More of the same mail moves nobody. */
function seated(names, mail) {
  const talk = (a, b) =>
    mail.some(({ from, to }) => (from === a && to === b) || (from === b && to === a));
  const partners = new Map(names.map((a) => [a, names.filter((b) => talk(a, b))]));
  const seats = new Set();
  const seat = (name) => seats.has(name) || (seats.add(name) && partners.get(name).forEach(seat));
  names.toSorted((a, b) => partners.get(a).length - partners.get(b).length).forEach(seat);
  return [...seats];
}

/** Around an ellipse. Names stand outside it, and lines keep inside. */
function place(index, total, height) {
  const angle = Math.PI * (1 + (2 * index) / total);
  const [across, down] = total === 1 ? [0, 0] : [Math.cos(angle), Math.sin(angle)];
  return { x: WIDTH / 2 + across * 122, y: height / 2 + down * (height / 2 - 44), across, down };
}

function line(key, mail, places, height, labelled) {
  const last = mail.at(-1);
  const [from, to] = [places.get(last.from), places.get(last.to)];
  // It bows towards the middle, clear of the names between, and each direction to its own side.
  const span = Math.hypot(to.x - from.x, to.y - from.y);
  const bend = {
    x: (from.x + to.x + WIDTH) / 4 + ((to.y - from.y) / span) * 20,
    y: (from.y + to.y + height) / 4 - ((to.x - from.x) / span) * 20,
  };
  const [start, end, tip] = [
    step(from, bend, RADIUS + 5),
    step(to, bend, RADIUS + 11),
    step(to, bend, RADIUS + 4),
  ];
  const angle = (Math.atan2(tip.y - bend.y, tip.x - bend.x) * 180) / Math.PI;
  const d = `M${start.x} ${start.y}Q${bend.x} ${bend.y} ${end.x} ${end.y}`;
  const middle = { x: (start.x + 2 * bend.x + end.x) / 4, y: (start.y + 2 * bend.y + end.y) / 4 };
  const aside = view.agent && ![last.from, last.to].includes(view.agent);
  return h(
    "g.line",
    { key, class: `${TONES[outcome(last)]}${aside ? " aside" : ""}` },
    h("title", {}, `${key}: ${count(mail.length, "message")}, the last ${last.state}`),
    h("path.track", { d, "stroke-width": Math.min(1.2 + Math.log2(mail.length) / 2, 3.5) }),
    h("path.head", {
      d: "M0 0l-9 -4.5v9z",
      transform: `translate(${tip.x} ${tip.y}) rotate(${angle})`,
    }),
    now() - last.at < RECENT_S && h("path.ants", { key: "ants", d }),
    labelled && h("text", middle, mail.length),
  );
}

function step(from, towards, length) {
  const share = length / Math.hypot(towards.x - from.x, towards.y - from.y);
  return { x: from.x + (towards.x - from.x) * share, y: from.y + (towards.y - from.y) * share };
}

/** A long name, cut so that it keeps the part in which it differs from the others. */
function shortened(name, names) {
  if (name.length <= LABEL) return name;
  const differsAt = (other) => [...name, null].findIndex((each, at) => each !== other[at]);
  const from = Math.max(0, ...names.filter((each) => each !== name).map(differsAt));
  if (from < LABEL - 2) return `${name.slice(0, LABEL - 1)}…`;
  const start = Math.min(from - 3, name.length - 9);
  return `${name.slice(0, 4)}…${name.slice(start, start + 9)}${start + 9 < name.length ? "…" : ""}`;
}

function dot(name, places, agents, peers, me) {
  const { x, y, across, down } = places.get(name);
  const agent = agents.find((each) => each.name === name);
  const [[word, tone]] = agent ? standing(agent) : [[name === me ? "you" : "peer"]];
  const about = peers.find((each) => each.name === name)?.description;
  const side = Math.abs(across) < 0.1 ? 0 : Math.sign(across);
  const label = side ? { x: side * 26, y: down * 14 } : { y: down < 0 ? -30 : 32 };
  const onClick = () => reveal({ agent: view.agent === name ? null : name });
  return h(
    "g.dot",
    {
      key: name,
      class: `${hue(name)} ${agent || name === me ? "ours" : "peer"}`,
      transform: `translate(${x} ${y})`,
      role: "button",
      tabindex: 0,
      "aria-pressed": view.agent === name,
      onClick,
      onKeyDown: ({ key }) => (key === "Enter" || key === " ") && onClick(),
    },
    h("title", {}, `${name}: ${about || word}`),
    h("circle.disc", { r: RADIUS }),
    h("text.initial", {}, initial(name)),
    agent && h("circle.lamp", { class: tone, cx: 14, cy: 14, r: 5.5 }),
    h(
      "text.name",
      { ...label, class: ["left", null, "right"][side + 1] },
      shortened(name, [...places.keys()]),
    ),
  );
}
