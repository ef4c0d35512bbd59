"""The simulated world with questions in it: careless models, failing providers and a partition.

cy is on another node, so what passes between it and the others may be held up for any time.
"""

from collections import Counter, deque
from dataclasses import replace

import msgspec

from antline.core import asking, delivery, effects, lifecycle, owing, prompt
from antline.core.questions import DELAYS, LOSSES, Question
from antline.errors import NotAllowed
from antline.protocol.adapters import Idle
from tests.core import world
from tests.core.world import NAMES, World, settings


class QuestionWorld(World):
    def __init__(self, seed):
        self.asked = {}  # The questions that are neither answered nor cancelled.
        self.saved_debts, self.saved_questions = {}, {}
        self.wire, self.commits, self.cut_off = deque(), deque(), False
        self.told, self.notice_wakes, self.failures = set(), Counter(), Counter()
        self.stopped = set()
        super().__init__(seed)

    # The node.

    def boot(self):
        super().boot()
        for seq, debt in self.saved_debts.items():
            stage = "unseen" if seq in self.pending else debt.stage
            stage = "free" if stage == "unseen" and seq not in self.pending else stage
            debt = replace(debt, stage=stage, last_words="")
            self.handle(self.agents[self.store[seq].recipient], owing.restore, debt)
        for seq, question in self.saved_questions.items():
            question = replace(question, notice=None, watched=False)
            self.handle(self.agents[self.store[seq].sender], asking.asked, question)

    def carry_out(self, agent, effect):
        match effect:
            case effects.DebtChanged(debt, tell) if debt.seq in self.saved_debts:
                self.saved_debts[debt.seq] = replace(debt)
                if tell:
                    report = self.store[debt.seq], debt.cause, debt.stage != "unseen"
                    self.carry(agent.name, debt.asker, lambda: self.report(*report))
            case effects.QuestionChanged(question) if question.seq in self.asked:
                self.saved_questions[question.seq] = replace(question)
            case effects.Overdue(question):
                is_local = "cy" not in (agent.name, question.peer)
                if not (is_local and self.agents[question.peer].is_at_work(self.now)):
                    self.report(self.store[question.seq], "overdue", False)
            case effects.AtWork(askers):
                for asker in set(askers) - {"cy"} if agent.name != "cy" else ():
                    self.handle(self.agents[asker], asking.heard, agent.name)
            case effects.Discarded(seq, _):
                notice = self.pending.pop(seq)
                self.told.discard(seq)
                self.notice_wakes[notice.ref, notice.cause in DELAYS] -= notice.kind == "notice"
            case effects.WaitEnded(wait, reply) if reply:
                host = next(each for each in self.hosts if each.wait is wait)
                if host.state.turn and host.state.turn.counted and not host.paid:
                    self.pay(host)
                super().carry_out(agent, effect)
            case _:
                super().carry_out(agent, effect)

    def carry(self, sender, to, arrive):
        if "cy" in (sender, to):
            self.wire.append(arrive)
        else:
            arrive()

    def report(self, question, cause, seen):
        asker = self.agents[question.sender]
        if kind := self.handle(
            asker, asking.reported, question.recipient, question.id, cause, seen
        ):
            notice = self.send(question.recipient, asker.name, action="info", reply="no")
            notice.kind, notice.cause, notice.ref = kind, cause, question.id
            self.notice_wakes[question.id, cause in DELAYS] += kind == "notice"
            assert self.notice_wakes[question.id, cause in DELAYS] <= 1, "woken twice for one stall"
            self.store[notice.seq] = notice
            self.told.add(notice.seq)
            self.commits.append(notice)

    def hosts_answer_pings(self):
        super().hosts_answer_pings()
        while self.commits or (self.wire and not self.cut_off):
            if self.commits:
                super().post(self.commits.popleft())
            else:
                self.wire.popleft()()

    def the_link_drops_or_returns(self):
        self.cut_off = not self.cut_off and self.random.random() < 0.5

    # Questions and answers.

    def post(self, message):
        """A new message lands or fails. Returns why it has stalled from the start, if it has."""
        if "cy" in (message.sender, message.recipient):
            if self.cut_off:
                return "unreachable"
            message.direction = "in"
        if message.reply != "yes":
            return super().post(message)
        asker, recipient = self.agents[message.sender], self.agents[message.recipient]
        message.question = "open"
        self.store[message.seq] = self.pending[message.seq] = self.asked[message.seq] = message
        question = Question(message.seq, message.id, self.now, recipient.name)
        self.saved_questions[message.seq] = replace(question)
        self.handle(asker, asking.asked, question)
        self.saved_debts[message.seq] = None
        stalled = self.handle(recipient, delivery.arrived, message).stalled
        self.saved_debts[message.seq] = replace(recipient.debts.all[message.seq])
        if stalled:
            self.told.add((message.id, stalled in DELAYS))
            self.handle(asker, asking.sent, recipient.name, message.id, stalled)
        return stalled

    def a_model_waits(self):
        if host := self.some(lambda each: each.busy and not each.wait and not each.state.blocked):
            agent = self.agents[host.agent]
            to = self.random.choice([name for name in NAMES if name != host.agent])
            message = self.send(host.agent, to, reply="yes", route=None)
            host.wait = wait = effects.Wait(to, message.id, host.state, True)
            try:
                self.handle(agent, delivery.begin_wait, wait)
            except NotAllowed:
                host.wait = None
            if self.post(message) and host.wait:
                host.wait = None
                self.handle(agent, delivery.end_wait, wait)

    def a_reply_arrives(self):
        """A model answers, now and then even with a ref."""
        host = self.some(lambda each: (each.busy or each.kind == "mcp") and not each.wait)
        if not host:
            return
        agent, to = self.agents[host.agent], self.random.choice(NAMES)
        owed = self.handle(agent, owing.sending, host.state, to, None)
        if not owed or not (question := self.asked.get(int(owed[0]))):
            return
        answer = self.send(agent.name, to, action="info", reply="no", ref=question.id)
        self.handle(agent, owing.answering, question.seq)

        def arrive():
            answer.seq = next(self.numbers)
            self.close(question)
            World.post(self, answer)

        self.carry(agent.name, to, arrive)

    def a_person_cancels(self):
        if self.asked:
            question = self.random.choice(list(self.asked.values()))
            if not any(question.seq in x.holding or question.seq in x.owed for x in self.hosts):
                self.handle(self.agents[question.recipient], delivery.discard, question)
                self.close(question)
                asker = self.agents[question.sender]
                self.handle(asker, asking.closed, question.recipient, question.id)
                for host in [x for x in self.hosts if x.wait and x.wait.question == question.id]:
                    wait, host.wait = host.wait, None
                    self.handle(asker, delivery.end_wait, wait)

    def close(self, question):
        for each in (self.asked, self.saved_debts, self.saved_questions):
            each.pop(question.seq, None)
        self.handle(self.agents[question.recipient], owing.closed, question.seq)

    # How turns go wrong.

    def a_prompt_opens_or_closes(self):
        if host := self.some(lambda each: each.busy and not each.wait):
            facts = msgspec.structs.replace(host.state.facts, blocked=not host.state.blocked)
            self.tell(host, lifecycle.update, facts)

    def ending(self, host):
        ends = ["completed"] * 6 + ["error", "error", "interrupted"]
        end, turn, name = self.random.choice(ends), host.state.turn, host.agent
        if host.root:
            return Idle(host.id, end=end)
        if end == "interrupted":
            self.stopped.add(name)
        elif end == "completed":
            self.failures[name] = 0
        elif turn.counted and turn.steps <= 1:
            self.turns[name] = max(self.turns[name] - 1, 0)
        return Idle(host.id, end=end, text="Plain text.")

    def released(self, name):
        super().released(name)
        self.stopped.discard(name)
        self.failures[name] = 0

    def a_session_is_rebound(self):
        """Left to the plainer world: here a turn's cost would move to another agent with it."""

    # The promises.

    def is_held(self, name):
        return name in self.paused | self.stopped or self.agents[name].provider != "ok"

    def check_wake(self, host, mail):
        assert host.agent not in self.stopped, "a stopped agent was woken"
        reasons = prompt.RETRY, "[mesh] You have not answered"
        listed = any(x.sender in settings(host.agent).wake for x in mail.messages)
        assert listed or any(text.startswith(reasons) for text in mail.texts), "woken for nothing"
        self.failures[host.agent] += prompt.RETRY in mail.texts
        retries = self.failures[host.agent]
        assert retries <= 3 or self.turns[host.agent], "more than three retries were free"

    def check_world(self):
        super().check_world()
        for agent in self.agents.values():
            assert all(self.store[seq].reply == "yes" for seq in agent.debts.all)
        waiting = {x.state: x for x in self.hosts if x.wait and not (x.root or x.frozen)}
        stuck = {state: self.answerer(host.wait) for state, host in waiting.items()}
        while free := [state for state, other in stuck.items() if other not in stuck]:
            del stuck[free[0]]
        assert self.wire or not stuck, "agents wait for each other in a circle"

    def answerer(self, wait):
        """The session that has the question, or is to get it."""
        agent = self.agents[wait.peer]
        if not (debt := agent.debts.all.get(int(wait.question))) or debt.stage == "answering":
            return None
        if debt.stage == "unseen":
            return agent.session_for(debt.lane.route)
        return next((each for each in agent.roots if each.id == debt.shown_in), None)

    def settle(self):
        """With no person about, every question ends answered, or stalled with its asker told."""
        self.cut_off = False
        for _ in range(12):
            while self.some(lambda each: each.woken or each.busy):
                self.a_host_acts_on_a_wake()
                self.a_turn_ends(fails=False)
                self.hosts_answer_pings()
            self.time_passes(700)
            self.hosts_answer_pings()
        notices = {(x.ref, x.cause in DELAYS) for x in map(self.store.get, self.told) if x}
        for message in self.asked.values():
            question = self.agents[message.sender].questions.get(message.recipient, message.id)
            assert question.cause in (*DELAYS, *LOSSES), "a question is dropped in silence"
            assert (message.id, question.cause in DELAYS) in notices | self.told, "nobody was told"


ACTIONS = world.ACTIONS | {
    "a_reply_arrives": 4,
    "a_person_cancels": 0.3,
    "a_prompt_opens_or_closes": 1,
    "the_link_drops_or_returns": 1,
}
