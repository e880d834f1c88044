"""Where Google's services are. Only the operator may say, as tokens go there."""

from grafthost.common.formats import Strict


class GmailSettings(Strict):
    api_url: str = "https://gmail.googleapis.com/gmail/v1"
    keys_url: str = "https://www.googleapis.com/oauth2/v3/certs"
