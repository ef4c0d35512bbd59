"""A program that sends the alert on its standard input to its `urls`, with Apprise."""

import json
import sys

BAD_URL = 3


def main() -> int:
    import apprise

    alert, services = json.load(sys.stdin), apprise.Apprise()
    known = [services.add(url) for url in alert["urls"]]
    title = f"antline: {alert['event']} ({alert['agent']})"
    sent = services.notify(alert["text"], title, body_format=apprise.NotifyFormat.TEXT)
    return BAD_URL if not all(known) else 0 if sent else 1


if __name__ == "__main__":
    sys.exit(main())
