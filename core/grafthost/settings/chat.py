"""Where the chat services are. Only the operator can say, as tokens are sent there."""

from typing import Annotated

from pydantic import AfterValidator

from grafthost.common.formats import Strict
from grafthost.settings.access import private_channel

ApiUrl = Annotated[str, AfterValidator(private_channel), AfterValidator(lambda u: u.rstrip("/"))]


class ChatSettings(Strict):
    discord_url: ApiUrl = "https://discord.com/api/v10"
    slack_url: ApiUrl = "https://slack.com/api"
    telegram_url: ApiUrl = "https://api.telegram.org"
    whatsapp_url: ApiUrl = "https://graph.facebook.com/v26.0"
