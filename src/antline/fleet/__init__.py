"""The fleet: the field in a JetStream key-value bucket, mail over the same NATS, and its server.

nats-py is an extra. Only bucket.py and mailbox.py reach it, and they are imported on connecting.
"""
