"""Run seeded worlds: python -m tests.core.simulation [EVENTS [FIRST_SEED]]"""

import sys

from tests.core import question_world, world

WORLDS = (world.World, world.ACTIONS), (question_world.QuestionWorld, question_world.ACTIONS)


def simulate(events, first_seed=0):
    """Run worlds until the core has handled so many events. Returns how many that took."""
    seed = first_seed
    while events > 0:
        kind, actions = WORLDS[seed % 2]
        try:
            events -= kind(seed).run(actions, 400)
        except Exception as error:
            error.add_note(f"in the world of seed {seed}")
            raise
        seed += 1
    return seed - first_seed


if __name__ == "__main__":
    print(simulate(*map(int, sys.argv[1:] or ["10000000"])), "worlds kept every promise")
