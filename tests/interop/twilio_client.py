"""`sign URL` posts webhooks that the twilio package signed; `call` uses its REST client on the fake."""

import os
import sys
from datetime import datetime, timedelta, timezone
from urllib.parse import urlparse

import requests
from twilio.base.exceptions import TwilioRestException
from twilio.request_validator import RequestValidator, add_port, remove_port
from twilio.rest import Client

ACCOUNT, TOKEN, BOT, PERSON = (os.environ[name] for name in ("ACCOUNT", "TOKEN", "BOT", "PERSON"))


def sign(url):
    validator, parsed = RequestValidator(TOKEN), urlparse(url)
    form = {"MessageSid": "SM1", "SmsStatus": "received", "To": BOT, "ToCity": "", "From": PERSON}
    form["Body"] = "Olá + 😀 & a=b"
    other_port = parsed._replace(netloc=f"{parsed.hostname}:1").geturl()
    codes = []
    for signed_url, sent in [
        (url, form | {"Body": "Changed"}),
        (url + "x", form),
        (other_port, form),
        (url, form),
        (add_port(parsed), form),
        (remove_port(parsed), form),
    ]:
        signature = validator.compute_signature(signed_url, form)
        answer = requests.post(os.environ["WEBHOOK"], sent, headers={"X-Twilio-Signature": signature}, timeout=60)
        assert answer.ok == validator.validate(url, sent, signature), signed_url
        codes.append(answer.status_code)
    assert codes == [403] * 3 + [200] * 3, codes


def client(token):
    made = Client(ACCOUNT, token)
    made.api.base_url = os.environ["API"]
    return made


def refusal(token, to):
    try:
        client(token).messages.create(from_=BOT, to=to, body="No")
    except TwilioRestException as error:
        return error.status, error.code


def call():
    twilio = client(TOKEN)
    assert twilio.api.v2010.accounts(ACCOUNT).fetch().friendly_name == "pbot"
    sent = twilio.messages.create(from_=BOT, to=PERSON, body="Olá")
    assert [message.sid for message in twilio.messages.list(from_=BOT, to=PERSON)] == [sent.sid]

    now = datetime.now(timezone.utc)
    received = twilio.messages.list(to=BOT, date_sent_after=now - timedelta(hours=1), page_size=2)
    assert [message.body for message in received] == ["Three", "Two", "One"]
    assert received[0].direction == "inbound" and received[0].date_created < now
    assert twilio.messages.list(to=BOT, date_sent_after=now) == []
    assert [media.content_type for media in received[0].media.list()] == ["image/png"]

    assert refusal(TOKEN, "+1") == (400, 21211)
    assert refusal("revoked", PERSON) == (401, 20003)


{"sign": sign, "call": call}[sys.argv[1]](*sys.argv[2:])
