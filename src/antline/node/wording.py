"""What a sender and the person are told. Neither must believe that more happened than did."""

from collections.abc import Mapping, Sequence

from antline.core.agent import Agent
from antline.core.effects import AlertCause
from antline.core.message import Message
from antline.core.policy import REASONS
from antline.core.session import SessionState
from antline.mesh.outcome import Outcome, failure
from antline.text import count, one_line

_DELIVERED = {
    "idle": "{to} was woken.",
    "after-this-turn": "{to} is busy, and is woken when its turn ends.",
    "busy": "{to} is busy, and sees it at its next step.",
    "awaited": "{to} was waiting for it.",
    "wake-budget": "{to} was not woken yet: a note woke it a short while ago. It will be, later.",
}


def result(
    sent: Outcome, message_id: str | None, to: str, notes: Sequence[str] = ()
) -> dict[str, object]:
    detail = " ".join(filter(None, [_detail(sent, to), *(notes if sent.state != "error" else ())]))
    given = {"mode": sent.mode, "reason": sent.reason, "durable": sent.durable}
    return {
        "state": sent.state,
        "status": sent.status,
        "message_id": message_id,
        "to": one_line(to, 128),
        "detail": detail,
        **{key: value for key, value in given.items() if value},
    }


def answered_result(sent: Outcome, message_id: str, reply: Message) -> dict[str, object]:
    if reply.kind == "failure-notice":
        bounce = failure("failure-notice", f"the peer reports: {one_line(reply.body, 300)}")
        return result(bounce, message_id, reply.sender)
    # A reply proves the delivery, even if the answer to our request was lost.
    delivered = sent._replace(state="delivered", status="delivered", durable=None)
    told = {"detail": f"{reply.sender} replied.", "reply": reply.public()}
    return result(delivered, message_id, reply.sender) | told


def broadcast_result(shares: Mapping[str, Outcome], message_id: str) -> dict[str, object]:
    refused = [name for name, share in shares.items() if share.state == "error"]
    states = {share.state for share in shares.values()}
    state = next((each for each in ("delivered", "stored") if each in states), "error")
    detail = f"{len(shares) - len(refused)} of {count(len(shares), 'peer')} took it."
    if refused:
        detail += f" Refused: {one_line(', '.join(refused), 300)}."
    failed = "unreachable" if shares else "unknown-peer"
    return {
        "state": state,
        "status": failed if state == "error" else "partial" if refused else state,
        "message_id": message_id,
        "to": "*",
        "detail": f"{detail} A broadcast wakes nobody.",
        "results": [
            {"to": name, "state": share.state, "status": share.status}
            | ({"detail": share.cause} if share.cause else {})
            for name, share in sorted(shares.items(), key=lambda each: each[1].state != "error")
        ],
    }


def alert(agent: Agent, session: SessionState, cause: AlertCause) -> str:
    name = agent.name
    if cause == "unresponsive":
        return f"{name} cannot be woken here. Its mail waits, or goes to another of its sessions."
    speak = "Write to it, or run" if session.facts.human_signal else "To go on, run"
    return (
        f"Mail has started {count(agent.guards.turns, 'turn')} of {name} with no word from you, "
        f"so it starts no more. {speak} `antline resume {name}`."
    )


def cannot_wake(session: SessionState) -> str | None:
    """Why a wake would be of no use, if it would."""
    if session.wakeable:
        return None
    if not session.responsive:
        return "its host has not acted on three wakes or pings in a row"
    return session.facts.cannot_wake or "its host reports no turns"


def how_reply_arrives(agent: Agent, asker: SessionState | None, peer: str) -> str:
    """Empty when the reply will wake the sender, as it expects."""
    session = agent.session_for(asker.root.id if asker else None)
    if asker and not asker.is_root:
        return "The reply goes to your root agent, not to you."
    if not session:
        return f"The reply will be stored for {agent.name}, which has no live session to wake."
    if peer not in agent.wake_list:
        cause = f"{peer} is not in your wake list"
    elif agent.guards.paused:
        cause = "you are paused"
    elif agent.tripped:
        cause = "you have used up your turns until a person speaks"
    elif not (cause := cannot_wake(session) or ""):
        return ""
    return f"The reply will not wake you: {cause}."


def _detail(sent: Outcome, to: str) -> str:
    if sent.state == "error":
        durable = f" Durable route: {sent.durable}" if sent.durable else ""
        if sent.may_have_arrived:
            return f"Not confirmed: {sent.cause}. The message may have arrived.{durable}"
        return f"Not delivered: {sent.cause}.{durable}"
    if sent.state == "stored":
        return f"{to} was not woken: it has no live session. The message is stored for its next."
    if sent.mode == "inject":
        why = REASONS.get(sent.reason or "", sent.reason or "its policy says so")
        return f"{to} was not woken: {why}. It sees the message when it next runs."
    if sent.reason in _DELIVERED:
        return _DELIVERED[sent.reason].format(to=to)
    return f"{to} took it as a {sent.mode}." if sent.mode else f"{to} accepted it."
