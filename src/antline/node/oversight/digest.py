"""What `antline report` tells a person who was away. Its cost does not grow with the history."""

import time
from itertools import islice
from pathlib import Path

from antline.core.agent import Agent
from antline.node.dispatch import Call, op
from antline.node.oversight import reports, unfinished
from antline.node.traces import describe
from antline.protocol import commands as asks
from antline.protocol.reports import Activity, Digest
from antline.store import sql

LISTED = 500  # Questions, events and claims.
COUNTED = 10_000  # Messages.
PREVIEW = 200


@op
async def report(call: Call, request: asks.Report) -> Digest:
    node, since = call.node, time.time() - request.since_s
    await node.store.caught_up()
    node.boards.of_folder(Path(request.cwd), with_sessions=False)

    def by_agent(query: str, *values: object) -> dict[str, list[int]]:
        return {name: numbers for name, *numbers in node.store.read(query, since, *values)}

    turns, tokens = by_agent(sql.TURNS_SINCE), by_agent(sql.TOKENS_SINCE)
    sent, answered = by_agent(sql.SENT_SINCE, COUNTED), by_agent(sql.ANSWERED_SINCE, COUNTED)

    owed = unfinished.unsettled(node).owed

    def activity(agent: Agent) -> Activity:
        name = agent.name
        number, busy_s = turns.get(name, (0, 0))
        running = [session.turn for session in agent.roots if session.turn]
        number += len(running)
        # An agent that did nothing used nothing, if its host is one that counts.
        none = 0 if agent.guards.input_tokens is not None and not number else None
        input_tokens, output_tokens = tokens.get(name, (none, none))
        return Activity(
            name=name,
            state=agent.state,
            since=agent.since or node.started,
            paused=agent.guards.paused,
            tripped=reports.has_tripped(agent),
            turns=number,
            busy_s=busy_s + sum(time.time() - max(turn.started, since) for turn in running),
            sent=sent.get(name, [0])[0],
            answered=answered.get(name, [0])[0],
            owes=owed[name],
            input_tokens=input_tokens,
            output_tokens=output_tokens,
        )

    claims = list(islice(node.boards.all_claims(), LISTED))
    questions = node.ledger.unanswered(LISTED, PREVIEW)
    return Digest(
        since=since,
        agents=[activity(agent) for agent in node.agents.values()],
        counted_all=not node.store.read(sql.MORE_SINCE, since, COUNTED),
        for_me=reports.for_me(node),
        questions=[reports.message_report(node, each, PREVIEW) for each in questions],
        events=node.alerts.latest(since, LISTED),
        claims=[describe(*each) for each in claims],
    )
