"""What a sender and the person are told. Neither must believe that more happened than did."""

from collections.abc import Mapping, Sequence

from antline.core.agent import Agent
from antline.core.effects import AlertCause
from antline.core.message import Message
from antline.core.policy import REASONS
from antline.core.session import SessionState
from antline.mesh.outcome import IN_FLEET, Outcome, failure
from antline.settings import ME
from antline.text import count, duration, one_line, quote

_DELIVERED = {
    "idle": "{to} was woken.",
    "after-this-turn": "{to} is busy, and is woken when its turn ends.",
    "busy": "{to} is busy, and sees it at its next step.",
    "turn-full": "{to} is busy, with other mail ahead. It sees this some steps later in its turn, "
    "or when that ends.",
    "blocked": "{to} is blocked: it waits for its person at a prompt, and sees this after that.",
    "retrying": "{to} is in error: its model's provider failed. It sees this at the next retry, "
    "within ten minutes.",
    "awaited": "{to} was waiting for it.",
    "wake-budget": "{to} was not woken yet: a note woke it a short while ago. It will be, later.",
}
_MAY_BE_DONE = "It may still be done, so do not ask again. Carry on, or tell your user."
_NONE_COMING = (
    "No answer is coming unless a person steps in. Ask another agent, do it yourself, or tell "
    "your user."
)
# What has become of a question, and what its asker can do.
STALLS = {
    "held": ("{to} cannot be woken for it until a person acts.", _MAY_BE_DONE),
    "blocked": ("{to} is waiting for its person at a prompt.", _MAY_BE_DONE),
    "stopped": ("A person stopped {to}.", _MAY_BE_DONE),
    "overdue": ("There has been no word from {to} for too long.", _MAY_BE_DONE),
    "gone": ("{to}'s session ended before it answered.", _NONE_COMING),
    "silent": ("{to} ended its turn without answering, and again when reminded.", _NONE_COMING),
    "error": ("{to}'s provider, script or link keeps failing.", _NONE_COMING),
    "cancelled": ("A person cancelled it.", "Do not ask again."),
}
CANCELLED_FOR_RECIPIENT = (
    "A person cancelled this question. Stop working on it, and send no answer."
)


def result(
    sent: Outcome,
    message_id: str | None,
    to: str,
    on_waiting: Sequence[str] = (),
    on_sending: Sequence[str] = (),
) -> dict[str, object]:
    """The notes on sending are given unless it surely failed, and those on waiting if it landed."""
    notes = [*on_sending, *on_waiting] if sent.state != "error" else on_sending
    failed = sent.state == "error" and not sent.may_have_arrived
    detail = " ".join(filter(None, [_detail(sent, to), *(() if failed else notes)]))
    given = {"mode": sent.mode, "reason": sent.reason, "durable": sent.durable}
    return {
        "state": sent.state,
        "status": sent.status,
        "message_id": message_id,
        "to": one_line(to, 128),
        "detail": detail,
        **{key: value for key, value in given.items() if value},
    }


def wait_result(
    sent: Outcome, message_id: str, to: str, mail: Message, on_sending: Sequence[str]
) -> dict[str, object]:
    """The result of a wait that `mail` has ended."""
    if (mail.sender, mail.ref) != (to, message_id):
        first = f"Stopped waiting, as {mail.sender} asks you something. Answer that now, with its"
        note = f"{first} id as ref. The reply that you waited for comes as mail."
        return result(sent, message_id, to, [note], on_sending) | {"mail": mail.public()}
    if mail.kind == "failure-notice":
        bounce = failure("failure-notice", f"the peer reports: {one_line(mail.body, 300)}")
        return result(bounce, message_id, to)
    # It proves the delivery, even if the answer to our request was lost.
    told = result(Outcome("delivered", "delivered", "", sent.mode, sent.reason), message_id, to)
    if mail.is_notice:
        return told | {"detail": " ".join([*on_sending, mail.body]), "cause": mail.cause}
    detail = f"{to} replied."
    if not mail.is_answer:
        detail = f"{to} asks back. Answer with its id as ref; its own answer then comes as mail."
    return told | {"detail": " ".join([detail, *on_sending]), "reply": mail.public()}


def implied_ref(to: str, owed: Sequence[str]) -> str:
    """For a message with no ref, given the questions that it may answer."""
    if len(owed) < 2:
        return f"Sent as your answer to {owed[0]}." if owed else ""
    return (
        f"With no ref, your message answers none of {to}'s questions. "
        f"If it was an answer, send it again with one as ref: {', '.join(owed[:8])}."
    )


def root_was_asked(by: str | None) -> str:
    if not by:
        return "Stopped waiting, as this session is no longer the agent's."
    return f"Stopped waiting, as {by} asks your root agent something. Finish, and report to it."


def notice(question: Message, cause: str, last_words: str = "", *, person: str | None) -> str:
    """For the question's asker, which may have been compacted since and know the id no more.

    `person` is the name that the person has here.
    """
    to = "your user" if question.recipient == person else question.recipient
    text = _stall(f"Your question {quote(one_line(question.body, 60))}", to, cause)
    if question.sender != person:
        text += f" {STALLS[cause][1]}"
    if last_words and cause == "silent":
        return f"{text} Its last words, which it did not send: {quote(last_words)}"
    return text


def _stall(subject: str, to: str, cause: str) -> str:
    fate = "been closed" if cause == "cancelled" else "stalled"
    return f"{subject} has {fate} ({cause}). {STALLS[cause][0].format(to=to)}"


def stall_in_result(to: str, cause: str, *, at_once: bool) -> str:
    """`at_once`: the rest of the result has said why."""
    advice = STALLS[cause][1]
    return advice if at_once else f"{_stall('Your question', to, cause)} {advice}"


def stalled_unheard(question: Message, cause: str) -> str:
    asker, why = question.sender, STALLS[cause][0].format(to=question.recipient)
    return (
        f"{asker}'s question {question.id} has stalled ({cause}), and {asker} is not woken to hear "
        f"it. {why} See `antline log --open`."
    )


def lost(row: Message, sent: Outcome) -> str:
    fate = "may not have arrived" if sent.may_have_arrived else "was not delivered"
    return (
        f"{row.sender}'s message {row.id} was stored for {row.recipient}, but {fate}: "
        f"{sent.cause}. Send it again if it still matters."
    )


def gave_up(answer: Message) -> str:
    return (
        f"{answer.sender}'s answer to {answer.recipient} could not be delivered, and is no longer "
        f"tried. `antline thread {answer.id}` has it."
    )


def broadcast_result(message_id: str, shares: Mapping[str, Outcome]) -> dict[str, object]:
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
    name, error = agent.name, agent.guards.error or "no cause given"
    speak = "Write to it, or run" if session.facts.human_signal else "To go on, run"
    fix = f"{speak} `antline resume {name}`."
    match cause:
        case "unresponsive":
            return (
                f"{name} cannot be woken here. Its mail waits, or goes to another of its sessions."
            )
        case "blocked":
            return f"{name} is waiting for you at a prompt."
        case "stopped":
            return f"You stopped {name}, so no mail wakes it. {fix}"
        case "retrying":
            pause = duration(agent.retry.length if agent.retry else 0)
            return f"{name}'s provider failed ({error}). It is tried again in {pause}."
        case "error":
            return (
                f"{name}'s provider has failed three retries ({error}), so no mail wakes it. {fix}"
            )
        case "set-aside":
            return f"{name} failed three times on one message, now set aside. See `antline status`."
    if agent.out_of_tokens:
        used = f"Turns that mail started have used {agent.guards.mail_tokens:,} tokens of {name}"
        return f"{used}, past its token_limit, so it starts no more. {fix}"
    turns = count(agent.guards.turns, "turn")
    return f"Mail has started {turns} of {name} with no word from you, so it starts no more. {fix}"


def cannot_wake(session: SessionState) -> str | None:
    """Why a wake would be of no use, if it would."""
    if session.wakeable:
        return None
    if not session.responsive:
        return "its host has not acted on three wakes or pings in a row"
    return session.facts.cannot_wake or "its host reports no turns"


def how_reply_arrives(
    agent: Agent, asker: SessionState | None, peer: str, *, of_person: bool
) -> str:
    """Empty when the reply will wake the sender, as it expects."""
    session = agent.session_for(asker.root.id if asker else None)
    if asker and not asker.is_root:
        return "The reply goes to your root agent, not to you."
    if agent.is_person:
        return "The reply comes to `antline inbox me`."
    if not session:
        return f"The reply will be stored for {agent.name}, which has no live session to wake."
    if of_person and not agent.guards.paused:
        cause = cannot_wake(session) or ""
    elif peer not in agent.wake_list and not of_person:
        cause = f"{peer} is not in your wake list"
    elif agent.guards.paused:
        cause = "you are paused"
    elif agent.guards.stopped:
        cause = "a person stopped you"
    elif agent.tripped:
        cause = "you have used up your turns until a person speaks"
    else:
        cause = cannot_wake(session) or ""
    return cause and f"The reply will not wake you: {cause}."


def _detail(sent: Outcome, to: str) -> str:
    if sent.state == "error":
        durable = f" Durable route: {sent.durable}" if sent.durable else ""
        if sent.may_have_arrived:
            again = "One exact repeat, sent now, is safe: it is shown only once."
            return f"Not confirmed: {sent.cause}. The message may have arrived. {again}{durable}"
        return f"Not delivered: {sent.cause}.{durable}"
    if sent.state == "queued":
        return f"Not delivered yet: {sent.cause}. It is queued, and tried for a day. Do not resend."
    if sent.state == "stored" and sent.reason == "person":
        return "Your user has been alerted, and may be away. Any answer comes as mail."
    if sent.state == "stored" and sent.reason == IN_FLEET:
        return (
            f"Not delivered yet: {to}'s machine is away. The message is stored for seven days, "
            "and you are told if it expires. Do not resend."
        )
    if sent.state == "stored" and to.lower().startswith(f"{ME}."):
        return f"It waits for {to}, the person at another node. Any answer comes as mail."
    if sent.state == "stored":
        return f"{to} was not woken: it has no live session. The message is stored for its next."
    if sent.mode == "inject":
        why = REASONS.get(sent.reason or "", sent.reason or "its policy says so")
        return f"{to} was not woken: {why}. It sees the message when it next runs."
    if sent.reason in _DELIVERED:
        return _DELIVERED[sent.reason].format(to=to)
    return f"{to} took it as a {sent.mode}." if sent.mode else f"{to} accepted it."
