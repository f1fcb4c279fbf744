"""Runs Dovecot and aiosmtpd on loopback, both with TLS, until stdin closes.

usage: mail_servers.py DOVECOT FOLDER ADDRESS PASSWORD

Prints the ports for IMAP with TLS, IMAP with STARTTLS, and SMTP. The inbox is FOLDER/Maildir, and
the authority to trust is FOLDER/ca.pem. Submitted mail lands in FOLDER/sent/0, 1 and so on; while
FOLDER/hold exists it is never confirmed.
"""

import asyncio
import grp
import os
import pwd
import socket
import ssl
import subprocess
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

DOVECOT, FOLDER, ADDRESS, PASSWORD = sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.argv[4]


def make_certificates() -> None:
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=mail -keyout mail.key -out mail.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=FOLDER, check=True, capture_output=True)


def configure_dovecot(tls_port: int, starttls_port: int) -> Path:
    # Dovecot opens no mailbox as root.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    FOLDER.chmod(0o755)
    for name in ("Maildir", "Maildir/new", "Maildir/cur", "Maildir/tmp", "sent"):
        (FOLDER / name).mkdir()
        os.chown(FOLDER / name, user.pw_uid, user.pw_gid)
    (FOLDER / "users").write_text(f"{ADDRESS}:{{PLAIN}}{PASSWORD}\n")
    (FOLDER / "dovecot.conf").write_text(f"""
base_dir = {FOLDER}/run
state_dir = {FOLDER}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl = required
ssl_cert = <{FOLDER}/mail.pem
ssl_key = <{FOLDER}/mail.key
default_login_user = {user.pw_name}
default_internal_user = {user.pw_name}
default_internal_group = {grp.getgrgid(user.pw_gid).gr_name}
first_valid_uid = 1
mail_location = maildir:{FOLDER}/Maildir
passdb {{
  driver = passwd-file
  args = {FOLDER}/users
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={FOLDER}/Maildir
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {starttls_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
""")
    return FOLDER / "dovecot.conf"


class Keeper:
    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        holds = (FOLDER / "hold").exists()
        recipients = f"Delivered-To: {', '.join(envelope.rcpt_tos)}\r\n".encode()
        (FOLDER / "arriving").write_bytes(recipients + envelope.original_content)
        (FOLDER / "arriving").rename(FOLDER / "sent" / str(len(os.listdir(FOLDER / "sent"))))
        if holds:
            await asyncio.Event().wait()
        return "250 OK"


def authenticate(server: SMTP, session: Session, envelope: Envelope, mechanism: str, given: LoginPassword) -> AuthResult:
    return AuthResult(success=(given.login.decode(), given.password.decode()) == (ADDRESS, PASSWORD), handled=False)


async def wait_for(port: int, dovecot: subprocess.Popen[bytes]) -> None:
    while dovecot.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        await asyncio.sleep(0.05)
    sys.exit("Dovecot did not start; its log is above.")


async def main() -> None:
    make_certificates()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(FOLDER / "mail.pem", FOLDER / "mail.key")
    options = {"tls_context": tls, "require_starttls": True, "authenticator": authenticate, "auth_required": True}
    loop = asyncio.get_running_loop()
    smtp = await loop.create_server(lambda: SMTP(Keeper(), hostname="mail", **options), "127.0.0.1", 0)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = [one.getsockname()[1], two.getsockname()[1]]
    command = [DOVECOT, "-F", "-c", configure_dovecot(*ports)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as dovecot:
        try:
            await wait_for(ports[0], dovecot)
            print(*ports, smtp.sockets[0].getsockname()[1], flush=True)
            await asyncio.to_thread(sys.stdin.read)
        finally:
            dovecot.terminate()


asyncio.run(main())
