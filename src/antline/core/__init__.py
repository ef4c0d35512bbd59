"""The node's centre: sessions, turns, loans and guards, as a state machine that does no I/O.

Each agent is one machine. An event is a function of the agent, and `machine.handle` applies it at a
given time. What must then happen outside is left in the agent's `effects`. Start at `session`.
"""
