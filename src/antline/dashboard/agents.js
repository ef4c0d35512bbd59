// Each agent's state, sessions, waiting mail, breaker and cost, by team; and the fleet's nodes.

import { button, pause, unpause } from "./actions.js";
import { tokensOf } from "./answers.js";
import { writeButton } from "./compose.js";
import { h } from "./dom.js";
import {
  age,
  avatar,
  bar,
  bytes,
  card,
  chip,
  compact,
  count,
  empty,
  heading,
  number,
  prose,
  standing,
  waitingByReason,
} from "./parts.js";
import { toggle, view } from "./state.js";

/** The order is that of the names, so no row moves while the agents work. */
export function agents({ status, peers }) {
  const others = status.other_sessions.filter((each) => !each.root).length;
  const next =
    "`antline run ada --wake lily -- claude` adds one and starts its host. `dsh web` and `codex` work too.";
  const most = {
    wakes: Math.max(...status.agents.map((agent) => agent.wakes)),
    tokens: Math.max(...status.agents.map(tokensOf)),
  };
  const byName = (a, b) => a.name.localeCompare(b.name, "en", { numeric: true });
  const teams = Map.groupBy(status.agents.toSorted(byName), (each) => each.team?.toLowerCase());
  const peer = peers.find((each) => each.name === view.agent);
  const rows = [...teams].flatMap(([team, members]) => [
    (team || teams.size > 1) &&
      h("li.team", { key: `team ${team}` }, team ? `Team ${team}` : "In no team"),
    ...members.map((agent) => row(agent, most, status)),
  ]);
  return card(
    "agents",
    "Agents",
    heading("Agents"),
    !rows.length && empty("No agent yet", next),
    h("ul", {}, peer && peerRow(peer), rows),
    others > 0 &&
      h("p.foot.muted", {}, `${count(others, "session")} with no agent, using only the field.`),
  );
}

export function fleet({ fleet: { url, connected, nodes } }) {
  if (!url) return null;
  const presence = ({ own, online }) => {
    if (own) return chip("this node", "quiet");
    if (!connected) return chip("unknown", "warn");
    return online ? chip("online", "good") : chip("away", "warn");
  };
  const named = ({ name, state }) => (connected && state ? `${name} (${state})` : name);
  const row = (node) =>
    h(
      "li",
      { key: node.id },
      h("p", {}, h("strong", {}, node.name), " ", presence(node)),
      h("p.muted", {}, node.agents.map(named).join(", ")),
    );
  return card(
    "fleet",
    "The fleet",
    heading("The fleet", h("span.muted", {}, connected ? url : "not connected")),
    h("ul", {}, nodes.map(row)),
  );
}

function row(agent, most, status) {
  const { name } = agent;
  const open = view.agent === name;
  const hosts = [...Map.groupBy(agent.sessions, (each) => each.host)].map(([host, each]) =>
    each.length > 1 ? `${each.length} × ${host}` : host,
  );
  const { tripped } = agent;
  const tokens = agent.input_tokens === null ? "unknown" : compact(tokensOf(agent));
  return h(
    "li.agent",
    { key: name, class: open && "open" },
    h(
      "button.who",
      { "aria-expanded": open, onClick: () => toggle("agent", name) },
      avatar(name),
      h("strong", {}, name),
      standing(agent).map(([word, tone]) => chip(word, tone)),
      h("span.muted", {}, hosts.join(", ")),
    ),
    agent.paused
      ? button("Unpause", name, () => unpause(name))
      : button("Pause", name, () => pause(name)),
    h(
      "div.meters",
      {},
      meter(
        "Breaker",
        `${agent.turns} of ${number(agent.runaway_limit)}`,
        agent.turns,
        agent.runaway_limit,
        tripped ? "bad" : "quiet",
      ),
      meter("Wakes", number(agent.wakes), agent.wakes, most.wakes, "busy"),
      meter("Tokens", tokens, tokensOf(agent), most.tokens, "busy"),
    ),
    waitingByReason(agent).map((group) =>
      h(
        "p.waiting",
        {},
        h("b", {}, `${number(group.count)} waiting`),
        ` from ${group.from}: ${group.why}.`,
      ),
    ),
    !agent.sessions.length &&
      h(
        "p.muted",
        {},
        prose(
          `Mail is ${agent.offline === "keep" ? "stored" : "refused"} until \`antline run ${name} -- HOST\`.`,
        ),
      ),
    open && [details(agent, status), h("p", {}, writeButton(name))],
  );
}

const meter = (label, text, value, max, tone) =>
  h("div.meter", {}, h("span.muted", {}, label), h("b", {}, text), bar(value, max, label, tone));

function details(agent, status) {
  const children = status.other_sessions.filter((each) => each.agent === agent.name);
  return facts([
    ["Wakes for", ["you", ...agent.wake].join(", ")],
    ["Context", `${bytes(agent.context_bytes)} added to its prompts`],
    ...(agent.token_limit
      ? [["Token limit", `${number(agent.mail_tokens)} of ${number(agent.token_limit)} used`]]
      : []),
    ...[...agent.sessions, ...children].map((session) => [
      session.root ? "Subagent" : "Session",
      [
        `${session.host} ${session.id}, ${session.busy ? "in a turn" : "idle"}`,
        session.last_step && `, last step ${age(session.last_step)} ago`,
        session.cannot_wake && `. It cannot be woken: ${session.cannot_wake}`,
        h("br"),
        h("code", {}, session.cwd),
      ],
    ]),
    ["Key", h("code", {}, agent.fingerprint)],
  ]);
}

function peerRow(peer) {
  const known = [
    ["Role", peer.role],
    ["About", peer.description],
    ["URL", peer.url],
  ];
  return h(
    "li.agent.open",
    { key: peer.name },
    h(
      "button.who",
      { "aria-expanded": "true", onClick: () => toggle("agent", peer.name) },
      avatar(peer.name),
      h("strong", {}, peer.name),
      chip("on another node", "quiet"),
    ),
    facts(known.filter(([, value]) => value)),
  );
}

const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );
