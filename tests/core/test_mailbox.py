from hypothesis import given
from hypothesis import strategies as st

from antline.core.mailbox import Mailbox
from antline.core.message import Lane
from antline.core.policy import Standing, decide

LISTED = {"lily", "bob"}
lanes = st.builds(
    Lane,
    st.sampled_from(["lily", "bob", "eve"]),
    st.sampled_from(["task", "question", "acknowledgement"]),
    st.none(),
)


def queue(mail, *, mid_turn):
    mailbox = Mailbox()
    for seq, lane in enumerate(mail, start=1):
        mailbox.add(lane, seq)
    decisions = {
        lane: decide(lane.kind, lane.sender in LISTED, Standing(busy=mid_turn)) for lane in mail
    }
    number, order = mailbox.queue(decisions, lambda lane: lane.sender in LISTED, mid_turn=mid_turn)
    order = [(seq, mail[seq - 1]) for seq in order]
    assert number == len(order)
    return mailbox, order


@given(st.lists(lanes), st.booleans())
def test_each_senders_mail_comes_in_order_with_no_gap(mail, mid_turn):
    _, order = queue(mail, mid_turn=mid_turn)
    for sender in ("lily", "bob", "eve"):
        sent = [seq for seq, lane in enumerate(mail, start=1) if lane.sender == sender]
        shown = [seq for seq, lane in order if lane.sender == sender]
        assert shown == (sent[: len(shown)] if mid_turn else sent)


@given(st.lists(lanes))
def test_mid_turn_every_steer_joins_listed_senders_first_and_a_last_followup_waits(mail):
    _, order = queue(mail, mid_turn=True)
    senders = [lane.sender in LISTED for _, lane in order]
    assert senders == sorted(senders, reverse=True)
    for seq, lane in enumerate(mail, start=1):
        steer_follows = Lane(lane.sender, "task", None) in mail[seq - 1 :]
        if lane.sender in LISTED and lane.kind != "acknowledgement":
            assert ((seq, lane) in order) == steer_follows


@given(st.lists(lanes, min_size=1), st.data())
def test_a_loan_that_is_not_confirmed_goes_back_to_its_place(mail, data):
    mailbox, order = queue(mail, mid_turn=False)
    lent = data.draw(st.lists(st.sampled_from(order), unique=True))
    for seq, lane in lent:
        assert mailbox.lend(lane, seq, None, "host")
        assert not mailbox.lend(lane, seq, None, "another")
    confirmed = {seq for seq, lane in lent[::2] if mailbox.settle(lane, seq)}
    mailbox.reconcile("host", ())
    left = [(seq, lane) for lane, seqs in mailbox.lanes.items() for seq in seqs]
    assert sorted(left) == sorted(each for each in order if each[0] not in confirmed)
    assert all(list(seqs) == sorted(seqs) for seqs in mailbox.lanes.values())
