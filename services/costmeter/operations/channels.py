"""Adding, listing and removing alert channels."""

import base64
import logging
import re
import secrets
from typing import TYPE_CHECKING
from urllib.parse import unquote

import httpx2
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from costmeter.alerts import AlertKind
from costmeter.errors import InvalidInput, NotFound
from costmeter.ledger import audit, channels
from costmeter.ledger.channels import Channel, ChannelType
from costmeter.operations import targets
from costmeter.operations.ledger import Ledger

if TYPE_CHECKING:
    from apprise import NotifyBase

MAX_URL_LENGTH = 2048

# apprise knows many more schemes, some of which run commands or post to any address.
_TYPES: dict[str, ChannelType] = {
    "https://hooks.slack.com/": "slack",
    "slack://": "slack",
    "pagerduty://": "pagerduty",
    "mailto://": "mail",
    "mailtos://": "mail",
    "https://": "webhook",
    "http://": "webhook",
}
_READS_FILES = re.compile(r"[?&;][\s+]*(template|pgp\w*)[\s+]*=", re.IGNORECASE)


class ChannelSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    url: SecretStr = Field(
        max_length=MAX_URL_LENGTH, description="A webhook, or a slack, pagerduty or mailto(s) URL."
    )
    kinds: list[AlertKind] = Field([], max_length=10, description="Empty is every kind.")
    budgets: list[str] = Field([], max_length=1000, description="Budgets and detectors. Empty is all.")


class ChannelView(BaseModel):
    """A channel without its URL, which is a secret."""

    name: str
    type: ChannelType
    kinds: list[AlertKind]
    budgets: list[str]


class SavedChannel(ChannelView):
    signing_secret: str | None = Field(description="A new webhook's secret. It is shown only this once.")


async def put(
    ledger: Ledger, name: str, spec: ChannelSpec, allowed: targets.Networks, actor: str
) -> SavedChannel:
    """A webhook that is changed keeps its signing secret."""
    _check_name(name)
    url = spec.url.get_secret_value().strip()
    type_ = await _checked_type(url, allowed)
    async with ledger.transaction() as conn:
        secret = next((each.secret for each in await channels.every(conn) if each.name == name), None)
        fresh = None
        if type_ == "webhook" and not secret:
            fresh = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
            secret = SecretStr(fresh)
        routing = {"kinds": tuple(spec.kinds), "budgets": tuple(spec.budgets)}
        channel = Channel.model_validate(
            {"name": name, "type": type_, "url": url, "secret": secret, **routing}
        )
        await channels.put(conn, channel)
        view = ChannelView(**channel.model_dump())
        await audit.record(conn, actor, "channels.put", view.model_dump())
    return SavedChannel(**view.model_dump(), signing_secret=fresh)


async def every(ledger: Ledger) -> list[ChannelView]:
    async with ledger.snapshot() as conn:
        return [ChannelView(**each.model_dump()) for each in await channels.every(conn)]


async def get(ledger: Ledger, name: str) -> Channel:
    async with ledger.snapshot() as conn:
        for channel in await channels.every(conn):
            if channel.name == name:
                return channel
    raise NotFound("there is no channel with that name")


async def remove(ledger: Ledger, name: str, actor: str) -> None:
    _check_name(name)
    async with ledger.transaction() as conn:
        if not await channels.delete(conn, name):
            raise NotFound("there is no channel with that name")
        await audit.record(conn, actor, "channels.remove", {"name": name})


async def checked_service(url: str, allowed: targets.Networks) -> "NotifyBase":
    """apprise's sender for a Slack, PagerDuty or mail URL. Only mail lets the URL choose the host."""
    import apprise

    for library in ("apprise", "urllib3"):  # their warnings quote keys, URLs and receivers' answers
        logging.getLogger(library).setLevel(logging.CRITICAL)
    asset = apprise.AppriseAsset(
        app_id="costmeter", app_desc="costmeter", app_url="", image_url_mask="", image_url_logo=""
    )
    service = None if _READS_FILES.search(unquote(url)) else apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise InvalidInput("the URL is not a valid Slack, PagerDuty or mail URL: see docs/alerts.md", "url")
    service.redirects = False
    if smtp_host := getattr(service, "smtp_host", None):
        await targets.resolve(smtp_host, allowed)
    return service


async def _checked_type(url: str, allowed: targets.Networks) -> ChannelType:
    type_ = next((type_ for start, type_ in _TYPES.items() if url.lower().startswith(start)), None)
    if type_ is None:
        raise InvalidInput("the URL must start with https, http, slack, pagerduty, mailto or mailtos", "url")
    if type_ != "webhook":
        await checked_service(url, allowed)
        return type_
    try:
        host = httpx2.URL(url).raw_host.decode()
    except (httpx2.InvalidURL, ValueError):
        raise InvalidInput("the webhook's URL is not valid", "url") from None
    await targets.resolve(host, allowed)
    return type_


def _check_name(name: str) -> None:
    if name == "kafka":
        raise InvalidInput("the channel `kafka` is built in and cannot be changed", "name")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise InvalidInput("a channel's name is 1 to 64 letters, digits, dots, dashes or underscores", "name")
