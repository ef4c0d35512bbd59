"""A seeded world around the core, on a virtual clock: hosts that stall, crash and are rebound.

The world plays the node and the hosts. It keeps its own account of what each model was shown,
and checks the promises against that after every event.
"""

import itertools
import random
from collections import Counter
from contextlib import suppress

from antline.core import delivery, effects, guards, lifecycle, machine, turns
from antline.core.agent import Agent
from antline.core.message import QUIET_KINDS, Message
from antline.core.policy import classify
from antline.core.session import REFILL_S, Phase, SessionState
from antline.errors import NotAllowed
from antline.protocol.adapters import Idle, Open, Step, Wake
from antline.settings import AgentSettings

NAMES = "ada", "bob", "cy"
WAKING = "task", "reply", "question", "notice"
LIMIT, CAP, FETCHES = 3, 2, 4


def settings(name):
    wake = tuple(each for each in NAMES if (each, name) != ("cy", "ada"))
    limits = {"runaway_limit": LIMIT, "max_injected_per_turn": CAP, "max_fetches_per_turn": FETCHES}
    return AgentSettings(wake=wake, offline="keep", **limits)


class Host:
    """One conversation, as its host knows it."""

    def __init__(self, name, agent, kind, created, root=None):
        self.id, self.agent, self.kind, self.created, self.root = name, agent, kind, created, root
        self.state = None  # The core's, while it is connected.
        self.busy = self.woken = self.frozen = self.pinged = False
        self.paid = True  # A person began its turn, or the breaker has counted it.
        self.holding = set()  # Given to it, and not yet in its history.
        self.owed = set()  # In its history, and not yet confirmed.
        self.wait = None
        self.joined = self.quiet_steps = 0
        self.last_mail = 0


class World:
    def __init__(self, seed):
        self.random, self.now, self.events = random.Random(seed), 1e6, 0
        self.numbers = itertools.count(1)
        self.hosts, self.timers = [], {}
        self.store, self.pending, self.guards = {}, {}, dict.fromkeys(NAMES, effects.Guards())
        self.shown, self.turns, self.paused = set(), Counter(), set()
        self.boot()

    # The node.

    def boot(self):
        self.agents, self.timers = {name: Agent(name, self.store.get) for name in NAMES}, {}
        for name, agent in self.agents.items():
            self.handle(agent, lifecycle.restore, self.guards[name])
            self.handle(agent, guards.configure, settings(name))
        for message in self.pending.values():
            lifecycle.restore_mail(self.agents[message.recipient], message.lane, message.seq)

    def handle(self, agent, event, *arguments):
        self.events += 1
        try:
            return machine.handle(agent, self.now, event, *arguments)
        finally:
            due, agent.effects = agent.effects, []
            delay = machine.next_deadline(agent)
            self.timers[agent] = None if delay is None else self.now + delay + 0.002
            for effect in due:
                self.carry_out(agent, effect)
            self.check_core(agent)

    def carry_out(self, agent, effect):
        match effect:
            case effects.Save(_, after):
                self.guards[agent.name] = after
            case effects.Tell(state, Wake()):
                self.host_of(state).woken = True
            case effects.Ping(state):
                self.host_of(state).pinged = True
            case effects.WaitEnded(wait, reply):
                host = next(each for each in self.hosts if each.wait is wait)
                host.wait = None
                host.holding.update([reply.seq] if reply else [])

    def host_of(self, state):
        return next(host for host in self.hosts if host.state is state)

    def tell(self, host, event, *arguments):
        return self.handle(self.agents[host.agent], event, host.state, *arguments)

    def time_passes(self, seconds=None):
        start = self.now
        end = start + (seconds or self.random.choice([0.1, 1, 3, 11, 40, 240]))
        while due := [(at, x.name) for x, at in self.timers.items() if at and at <= end]:
            self.now, name = min(due)
            self.handle(self.agents[name], machine.tick)
            self.hosts_answer_pings()
        self.now = end
        for host in self.hosts if end - start > 200 else ():
            if (
                host.frozen
                and host.busy
                and not host.state.blocked
                and self.agents[host.agent].decisions(host.state)
            ):
                assert not host.state.responsive, "a frozen session holds mail"

    def the_node_restarts(self):
        self.boot()
        for host in self.hosts:
            host.state, host.wait = None, None
            host.woken, host.pinged, host.paid, host.joined = False, False, True, 0
            if host.frozen:  # It would come back too late, to mail that has gone to another.
                host.holding.clear()
            self.confirm(host)
        for host in sorted(self.hosts, key=lambda x: (bool(x.root), self.random.random())):
            if not (host.root or host).frozen:
                self.connect(host)
        self.hosts = [host for host in self.hosts if host.state]

    # Mail.

    def send(self, sender, to, **tokens):
        seq, choose = next(self.numbers), self.random.choice
        tokens = {"action": choose(["do", "info"]), "reply": choose(["yes", "no"]), **tokens}
        message = Message(seq, self.now, "local", str(seq), sender, to, state="pending", **tokens)
        message.kind = classify(message)
        return message

    def post(self, message):
        self.store[message.seq] = self.pending[message.seq] = message
        self.handle(self.agents[message.recipient], delivery.arrived, message)

    def mail_arrives(self):
        named = self.random.choice([None] * 20 + [host.id for host in self.hosts])
        self.post(self.send(*self.random.sample(NAMES, 2), route=named))

    def a_reply_arrives(self):
        if host := self.some(lambda each: each.wait):
            self.post(self.send(host.wait.peer, host.agent, ref=host.wait.question))

    def a_command_fetches_and_dies(self):
        agent = self.agents[self.random.choice(NAMES)]
        if not agent.away:
            self.handle(agent, delivery.fetch, None, False)

    # Hosts.

    def some(self, fits=lambda host: True):
        fitting = [host for host in self.hosts if fits(host) and not (host.root or host).frozen]
        return self.random.choice(fitting) if fitting else None

    def connect(self, host):
        facts = Open(
            host.id,
            "/",
            root=host.root and host.root.id,
            created=host.created,
            busy=host.busy,
            turns=host.kind != "mcp",
            cannot_wake=None if host.kind == "model" else "it cannot",
            holding=(*host.holding, *host.owed),
        )
        host.state, host.woken = SessionState(facts, self.now), False
        self.tell(host, lifecycle.opened, (host.root or host).state)

    def a_session_opens(self, agent=None, kind=None):
        kind = kind or self.random.choice(["model", "model", "model", "mcp", "headless"])
        if len(self.hosts) < 8 or agent:
            name = f"s{next(self.numbers)}"
            self.hosts.append(
                host := Host(name, agent or self.random.choice(NAMES), kind, self.now)
            )
            self.connect(host)

    def a_subagent_opens(self):
        if len(self.hosts) < 10 and (root := self.some(lambda x: x.busy and not x.root)):
            host = Host(f"s{next(self.numbers)}", root.agent, "model", self.now, root)
            host.busy = True
            self.hosts.append(host)
            self.connect(host)

    def family(self, host):
        return [each for each in self.hosts if each.root is host] + [host]

    def a_session_closes(self, host=None):
        for each in self.family(host or self.random.choice(self.hosts)) if self.hosts else ():
            self.confirm(each)
            self.tell(each, lifecycle.closed)
            self.hosts.remove(each)

    def a_link_drops_and_returns(self):
        if host := self.some(lambda each: not each.root and self.family(each) == [each]):
            self.tell(host, lifecycle.disconnected, 5)
            self.mail_arrives()
            host.paid, host.joined = True, 0
            self.connect(host)

    def a_session_is_rebound(self):
        if root := self.some(lambda each: not each.root):
            name = self.random.choice(NAMES)
            for host in reversed(self.family(root)):
                self.record(host)
                self.confirm(host)
                self.tell(host, lifecycle.leave)
                host.agent, host.woken, host.paid = name, False, True
                self.tell(host, lifecycle.join, root.state)

    def a_host_freezes_or_thaws(self):
        if roots := [host for host in self.hosts if not host.root]:
            host = self.random.choice(roots)
            host.frozen = not host.frozen and self.random.random() < 0.5

    def hosts_answer_pings(self):
        while host := self.some(lambda each: each.pinged):
            host.pinged = False
            self.tell(host, turns.sign_of_life)

    def step(self, host, **flags):
        report = Step(host.id, holding=(*host.holding, *host.owed), **flags)
        if (decisions := self.tell(host, turns.step, report)) is None:
            return None
        mail = self.tell(host, delivery.for_step, decisions, 900)
        self.take(host, mail)
        return mail

    def take(self, host, mail):
        for message in mail.messages:
            assert message.recipient == host.agent and not host.root
            given = any(message.seq in each.holding for each in self.hosts)
            assert not given and message.seq not in self.shown, "mail was given twice"
            host.holding.add(message.seq)
            listed = message.sender in settings(host.agent).wake
            if not host.paid and listed and message.kind not in QUIET_KINDS:
                self.pay(host)

    def pay(self, host):
        host.paid = True
        self.turns[host.agent] += 1
        assert self.turns[host.agent] <= LIMIT, "a turn of mail beyond the breaker"

    def record(self, host):
        self.shown |= host.holding
        host.owed, host.holding = host.owed | host.holding, set()

    def confirm(self, host):
        owed, host.owed = host.owed, set()
        for message in [self.pending.pop(seq) for seq in sorted(owed) if seq in self.pending]:
            message.state = "seen"
            self.handle(self.agents[message.recipient], delivery.confirm, message)

    def a_host_acts_on_a_wake(self):
        if not (host := self.some(lambda each: each.woken)):
            return
        host.woken = False
        if not host.busy and (mail := self.step(host, woken=True)):
            assert host.agent not in self.paused, "a paused agent was woken"
            self.check_wake(host, mail)
            host.busy, host.joined = True, 0
            self.pay(host)

    def a_turn_starts(self):
        if host := self.some(lambda each: not (each.busy or each.root or each.kind == "mcp")):
            human = self.random.random() < 0.7
            host.busy, host.paid, host.joined = True, human, 0
            if human:
                self.released(host.agent)
            self.step(host, new_turn=True, human=human)

    def a_turn_goes_on(self):
        if host := self.some(lambda each: each.busy and not each.wait):
            self.record(host)
            joining = [x for x in self.step(host).messages if x.kind != "cancellation"]
            host.quiet_steps += 1
            if joining:
                late = host.quiet_steps >= 5 and len({x.sender for x in joining}) == 1
                assert late or host.joined + len(joining) <= CAP, "a turn's cap was passed"
                host.joined, host.quiet_steps = host.joined + len(joining), 0

    def a_model_fetches(self):
        if host := self.some(lambda each: each.busy and not each.root):
            with suppress(NotAllowed):
                self.take(host, self.tell(host, delivery.fetch, True))

    def an_mcp_client_calls(self):
        if host := self.some(lambda each: each.kind == "mcp"):
            waiting = self.agents[host.agent].decisions(host.state)
            if self.step(host).messages:
                host.last_mail = self.now
            elif waiting:
                assert self.now - host.last_mail < REFILL_S, "an MCP client is starved of mail"
            self.record(host)

    def a_model_waits(self):
        if host := self.some(lambda each: each.busy and not each.wait):
            peer = self.random.choice(NAMES)
            wait = effects.Wait(peer, f"q{next(self.numbers)}", host.state, True)
            with suppress(NotAllowed):
                self.handle(self.agents[host.agent], delivery.begin_wait, wait)
                host.wait = wait

    def a_host_confirms(self):
        if host := self.some(lambda each: each.holding or each.owed):
            self.record(host)
            self.confirm(host)

    def a_turn_ends(self, fails=None):
        if not (host := self.some(lambda each: each.busy)):
            return
        if host.wait:
            self.handle(self.agents[host.agent], delivery.end_wait, host.wait)
        if self.random.random() < 0.1 if fails is None else fails:
            host.holding.clear()
        self.record(host)
        self.confirm(host)
        host.busy, host.wait, host.paid = False, None, True
        self.tell(host, turns.idle, self.ending(host))
        if host.root:
            self.a_session_closes(host)

    def ending(self, host):
        return Idle(host.id)

    # The person.

    def a_person_pauses_or_resumes(self, name=None):
        if not name and self.random.random() < 0.3:
            self.paused.add(name := self.random.choice(NAMES))
            self.handle(self.agents[name], guards.pause)
        else:
            self.paused.discard(name := name or self.random.choice(NAMES))
            self.released(name)
            self.handle(self.agents[name], turns.resume)

    def released(self, name):
        self.turns[name] = 0

    # The promises.

    def check_core(self, agent):
        mailbox = agent.mailbox
        for seq, loan in mailbox.loans.items():
            assert loan.borrower in agent.sessions or seq in mailbox.due, "a loan is stranded"
        for wait in agent.waits.values():
            assert wait.session in agent.sessions, "a wait outlives its session"
        assert self.timers[agent] or not (mailbox.due or agent.away), "a deadline has no timer"
        has_work = agent.sessions or len(mailbox) or agent.questions.awaited or agent.retry
        assert has_work or not self.timers[agent], "an idle agent has a timer"
        for session in agent.sessions:
            in_turn = session.blocked or session.phase in (Phase.IN_TURN, Phase.HUNG)
            assert session.busy == in_turn or session.phase is Phase.AWAY

    def check_wake(self, host, mail):
        assert any(x.sender in settings(host.agent).wake for x in mail.messages)

    def is_held(self, name):
        return name in self.paused

    def check_world(self):
        for name, agent in self.agents.items():
            mailbox = agent.mailbox
            kept = sorted([*mailbox.loans, *itertools.chain(*mailbox.lanes.values())])
            assert kept == sorted(x.seq for x in self.pending.values() if x.recipient == name), (
                "lost"
            )
            assert len(mailbox) == len(kept)
            roots = [host for host in self.hosts if host.agent == name and not host.root]
            able = [host for host in roots if host.kind == "model" and host.state.responsive]
            if not able or agent.away or agent.tripped or self.is_held(name):
                continue
            for lane in mailbox.lanes:
                named = [x for x in roots if x.id == lane.route and x.state.responsive]
                if lane.sender in agent.wake_list and lane.kind in WAKING and not named:
                    at_work = any(x.busy or x.state.phase is Phase.WAKING for x in able)
                    assert at_work, "waking mail waits though a session could be woken"

    def settle(self):
        """Once the faults stop, every message is shown, with no word from a person but `resume`."""
        for host in [x for x in self.hosts if not x.root and (x.frozen or x.kind != "model")]:
            self.a_session_closes(host)
        for name in NAMES:
            self.a_session_opens(name, "model")
        for _ in range(1000):
            if not any(x.sender in settings(x.recipient).wake for x in self.pending.values()):
                return
            for name in NAMES:
                self.a_person_pauses_or_resumes(name)
            self.time_passes(400)
            for name in NAMES:
                self.a_person_pauses_or_resumes(name)
            while self.some(lambda each: each.woken or each.busy):
                self.a_host_acts_on_a_wake()
                self.a_turn_ends(fails=False)
            while self.some(lambda each: each.owed or each.holding):
                self.a_host_confirms()
        raise AssertionError("mail was never shown")

    def run(self, table, actions):
        weights = [weight * self.random.choice([0, 1, 1, 3]) + 0.01 for weight in table.values()]
        for action in self.random.choices(list(table), weights, k=actions):
            self.now += 0.001
            getattr(self, action)()
            self.hosts_answer_pings()
            self.check_world()
        self.settle()
        return self.events


ACTIONS = {
    "mail_arrives": 8,
    "a_reply_arrives": 2,
    "a_command_fetches_and_dies": 0.5,
    "a_session_opens": 3,
    "a_subagent_opens": 1,
    "a_session_closes": 1.5,
    "a_session_is_rebound": 0.5,
    "a_link_drops_and_returns": 0.5,
    "a_host_freezes_or_thaws": 1,
    "a_host_acts_on_a_wake": 8,
    "a_turn_starts": 2,
    "a_turn_goes_on": 6,
    "a_model_fetches": 1,
    "an_mcp_client_calls": 4,
    "a_model_waits": 2,
    "a_host_confirms": 3,
    "a_turn_ends": 7,
    "a_person_pauses_or_resumes": 1,
    "time_passes": 3,
    "the_node_restarts": 0.3,
}
