"""What CommandCenter's integrations need: the variables that it sets, and the services' hosts."""

_GMAIL = (
    ["GMAIL_SA_JSON_PATH", "GMAIL_DEFAULT_USER"],
    ["gmail.googleapis.com", "oauth2.googleapis.com"],
)
INTEGRATIONS: dict[str, tuple[list[str], list[str]]] = {
    "anymailfinder": (["ANYMAILFINDER_API_KEY"], ["api.anymailfinder.com"]),
    "apify": (["APIFY_API_TOKEN"], ["api.apify.com"]),
    "apollo": (["APOLLO_API_KEY"], ["api.apollo.io"]),
    "clickup": (["CLICKUP_API_TOKEN", "CLICKUP_WORKSPACE_ID"], ["api.clickup.com"]),
    "github": (["GITHUB_TOKEN"], ["api.github.com"]),
    "gmail": _GMAIL,
    "gmail-send": _GMAIL,
    "google-maps": (["GOOGLE_MAPS_API_KEY"], ["maps.googleapis.com"]),
    "google-sheets": (
        ["GOOGLE_SHEETS_SA_JSON_PATH"],
        ["sheets.googleapis.com", "oauth2.googleapis.com"],
    ),
    "instantly": (["INSTANTLY_API_KEY"], ["api.instantly.ai"]),
    "serpapi": (["SERPAPI_API_KEY"], ["serpapi.com"]),
    "smtp": (["SMTP_HOST", "SMTP_USERNAME", "SMTP_PASSWORD"], []),
    "zoho-crm": (
        [
            "ZOHO_CLIENT_ID",
            "ZOHO_CLIENT_SECRET",
            "ZOHO_REFRESH_TOKEN",
            "ZOHO_API_DOMAIN",
            "ZOHO_ACCOUNTS_URL",
            "ZOHO_REGION",
        ],
        ["www.zohoapis.com", "accounts.zoho.com"],
    ),
    # Models come through the door, which needs no grant.
    **dict.fromkeys(("anthropic", "gemini", "litellm", "openai"), ([], [])),
}
