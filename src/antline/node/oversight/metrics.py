"""The node's numbers, in Prometheus's text format.

Labels hold only our own agents' names and fixed words, so no peer can add a series.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import get_args

from antline.core.agent import AgentState
from antline.core.policy import Mode
from antline.core.questions import DELAYS, LOSSES
from antline.home import stamp, write_atomically
from antline.node.dispatch import Call, op
from antline.node.node import Node
from antline.node.oversight import reports, scraping
from antline.protocol.adapters import Request
from antline.protocol.reports import AgentReport, Family, Metrics, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_REFUSALS = 400, 401, 403, 404, 413, 429, 431, 500, 503


def _mail_tokens(agent: AgentReport) -> int | None:
    return None if agent.input_tokens is None else agent.mail_tokens


_PER_AGENT: list[tuple[str, str, Callable[[AgentReport], float | None]]] = [
    ("wakes_total", "Turns that mail has started.", lambda a: a.wakes),
    ("context_bytes_total", "Mail and field text given to the model.", lambda a: a.context_bytes),
    ("pending_messages", "Mail that has not been seen.", lambda a: a.pending),
    ("sessions", "Live root sessions.", lambda a: len(a.sessions)),
    ("busy_sessions", "Root sessions in a turn.", lambda a: sum(x.busy for x in a.sessions)),
    ("paused", "1 if the agent is paused.", lambda a: a.paused),
    (
        "breaker_tripped",
        "1 if the breaker has tripped.",
        lambda a: a.tripped or not a.runaway_limit,
    ),
    ("breaker_turns", "Turns that mail has started since a person spoke.", lambda a: a.turns),
    ("breaker_limit", "The turns at which the breaker trips.", lambda a: a.runaway_limit),
    ("input_tokens_total", "Input tokens, as its host counts them.", lambda a: a.input_tokens),
    ("output_tokens_total", "Output tokens, as its host counts them.", lambda a: a.output_tokens),
    ("mail_tokens", "Tokens that count against its token_limit.", _mail_tokens),
    ("token_limit", "The tokens at which the breaker trips.", lambda a: a.token_limit),
    ("state_start_time_seconds", "When it entered its state.", lambda a: a.since),
    ("open_questions", "Questions to it that are open.", lambda a: a.owes.open),
    ("queued_answers", "Its answers that wait for their asker's node.", lambda a: a.queued),
    ("given_up_answers", "Its answers that are no longer tried.", lambda a: a.given_up),
    ("set_aside_messages", "Mail on which its script failed three times.", lambda a: a.set_aside),
]


def collect(node: Node) -> list[Family]:
    # A counter that is there from 0 lets rate() see its first step.
    accepted = {mode: node.inbox.accepted[mode] for mode in (*get_args(Mode), "stored")}
    sent = {state: node.outbox.sent[state] for state in ("delivered", "stored", "queued", "error")}
    refused = {str(code): node.refused_total[code] for code in (*_REFUSALS, *node.refused_total)}
    traces = dict.fromkeys(("session", "workspace", "fleet"), 0)
    for board in node.boards.all():
        traces[board.scope] += len(board.traces)
    _, store_bytes, _ = stamp(node.store.path) or (0, 0, 0)
    families = [
        _by("version", "build_info", "The running version.", {reports.running_version(): 1}),
        _single("start_time_seconds", "When the node started.", node.started),
        _single("mesh_listening", "1 if the mesh port is open.", node.port is not None),
        _single("store_writable", "0 if the last commit failed.", not node.store.fault),
        _single("store_bytes", "The size of the store's file.", store_bytes),
        _single("adapters", "Connected adapters.", len(node.sessions.connections)),
        _by("mode", "messages_accepted_total", "Mail accepted for our agents.", accepted),
        _by("state", "messages_sent_total", "Mail that our agents sent.", sent),
        _by("status", "requests_refused_total", "Requests that the mesh port refused.", refused),
        _by("scope", "traces", "Live traces in the open fields.", traces),
    ]
    if fleet := node.fleet.report():
        families.append(_single("fleet_connected", "1 if NATS answers.", bool(fleet["connected"])))
    return families + _of_agents(reports.agent_reports(node))


def _of_agents(agents: list[AgentReport]) -> list[Family]:
    def by_agent_and(
        label: str, values: Iterable[str], read: Callable[[AgentReport, str], float]
    ) -> list[Sample]:
        return [
            Sample({"agent": agent.name, label: value}, float(read(agent, value)))
            for agent in agents
            for value in values
        ]

    causes = *DELAYS, *LOSSES
    states = by_agent_and("state", get_args(AgentState), lambda a, state: a.state == state)
    owed = by_agent_and("cause", causes, lambda a, cause: a.owes.stalled.get(cause, 0))
    asked = by_agent_and("cause", causes, lambda a, cause: a.awaits.stalled.get(cause, 0))
    return [
        _family("agent_state", "1 for the state that the agent is in.", states),
        _family("agent_stalled_questions", "Questions to it that have stalled.", owed),
        _family("agent_stalled_questions_asked", "Questions from it that have stalled.", asked),
        *(
            _by("agent", f"agent_{name}", text, {agent.name: read(agent) for agent in agents})
            for name, text, read in _PER_AGENT
        ),
    ]


def exposition(families: Iterable[Family]) -> str:
    lines = []
    for family in families:
        lines += [f"# HELP {family.name} {family.help}", f"# TYPE {family.name} {family.type}"]
        for sample in family.samples:
            labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
            series = f"{family.name}{{{labels}}}" if labels else family.name
            lines.append(f"{series} {sample.value:.15g}")
    return "\n".join(lines) + "\n"


@op
async def metrics(call: Call, _: Request) -> Metrics:
    families = collect(call.node)
    return Metrics(families, exposition(families))


def publish(node: Node, port: int, token: str) -> None:
    """Tell a scraper where this run's door is. The instance stays, so the series carry on."""
    target = {"targets": [f"127.0.0.1:{port}"], "labels": {"instance": node.id}}
    with suppress(OSError):  # The node is of use without its metrics.
        write_atomically(scraping.token_file(node.home), token.encode())
        write_atomically(scraping.target_file(node.home), json.dumps([target]).encode())


def _by(label: str, name: str, text: str, values: Mapping[str, float | None]) -> Family:
    """What is unknown has no sample."""
    samples = [Sample({label: key}, float(x)) for key, x in values.items() if x is not None]
    return _family(name, text, samples)


def _single(name: str, text: str, value: float) -> Family:
    return _family(name, text, [Sample({}, float(value))])


def _family(name: str, text: str, samples: list[Sample]) -> Family:
    counts = name.endswith("_total")
    return Family(f"antline_{name}", "counter" if counts else "gauge", text, samples)
