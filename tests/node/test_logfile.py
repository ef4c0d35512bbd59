"""node.log is rotated, and holds no message body, key or token."""

import http.client
import socket
import subprocess
import sys
from urllib.parse import urlsplit

from antline.door.request import address
from antline.node.logfile import LOG_BACKUPS, LOG_BYTES
from antline.node.oversight.scraping import token_file
from tests.rigs.dsh import DshRig

BODY = "the-confidential-body"


def test_a_days_work_and_bad_requests_leave_no_secret_in_the_log(site):
    site.agent("ada", wake=["lily"], runaway_limit=1)
    DshRig(site, "ada").start().turn("desk")
    lily, door = site.outsider("lily"), address(site.home)
    lily.send("ada", BODY, action="do")
    lily.send("nobody", BODY)
    lily.post(lily.signed(BODY.encode()))
    site.settled("ada")
    site.tool("stigmergy_leave", key="k", title=BODY, detail=BODY)
    link = urlsplit(site.json("dashboard")["url"])
    browser = http.client.HTTPConnection(link.netloc)
    browser.request("GET", f"{link.path}?{link.query}")
    assert browser.getresponse().status == 200
    # aiohttp's own complaint would quote the header that it could not parse.
    with socket.create_connection(("127.0.0.1", door.port)) as bad:
        bad.sendall(f"GET / HTTP/1.1\r\nAuthorization: Bearer {door.token}\x01\r\n\r\n".encode())
        assert b" 400 " in bad.recv(100)
    site.stop()

    log = site.home.log.read_text()
    assert "woken agent=ada" in log and "breaker-tripped agent=ada" in log
    key = (site.home.keys / "ada.pem").read_text().splitlines()[1]
    for secret in (BODY, door.token, key, token_file(site.home).read_text(), link.query[7:]):
        assert secret not in log


def logged(folder, code):
    """Logging is global, so the code runs in a process of its own."""
    start = "import logging, pathlib, sys; from antline.node.logfile import log_to_file\n"
    start += "log_to_file(pathlib.Path('node.log')); log = logging.getLogger('antline.test')\n"
    subprocess.run([sys.executable, "-c", start + code, BODY], cwd=folder, check=True)
    return (folder / "node.log").read_text()


def test_a_crash_is_logged_with_its_place_but_not_with_the_data_that_it_quotes(tmp_path):
    code = """
def parse(text):
    return int(text)
try:
    parse(sys.argv[1])
except ValueError:
    log.exception("call-crashed")
logging.getLogger("a.library").error(f"cannot send {sys.argv[1]}")
"""
    log = logged(tmp_path, code)
    assert "in parse" in log and "ValueError" in log and "logger=a.library" in log
    assert BODY not in log


def test_a_name_from_outside_cannot_forge_a_line_or_steer_a_terminal(tmp_path):
    log = logged(tmp_path, r"log.warning('bad-frame host=%s', 'x\nINFO stopping\x1b[2J')")
    assert log.count("\n") == 1 and "\x1b" not in log


def test_the_log_is_rotated_and_bounded(tmp_path):
    logged(tmp_path, "for _ in range(12_000): log.info('x' * 480)")
    sizes = [file.stat().st_size for file in tmp_path.glob("node.log*")]
    assert len(sizes) == 1 + LOG_BACKUPS and max(sizes) <= LOG_BYTES
