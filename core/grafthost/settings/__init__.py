"""The host's settings: `graft.toml` in its home, overridden by `GRAFT_*` variables."""

from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from grafthost.common.formats import Strict, read_toml, validate
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.errors import GraftError
from grafthost.settings.access import AccessSettings
from grafthost.settings.assistants import AssistantRules
from grafthost.settings.chat import ChatSettings
from grafthost.settings.forges import ForgeSettings
from grafthost.settings.git import GitSettings
from grafthost.settings.gmail import GmailSettings
from grafthost.settings.goals import GoalSettings
from grafthost.settings.heartbeat import HeartbeatSettings
from grafthost.settings.models import ModelSettings
from grafthost.settings.packages import PackageSettings
from grafthost.settings.policy import Policy, Team
from grafthost.settings.secrets import SecretSettings
from grafthost.settings.signals import SignalSettings


class Limits(Strict):
    run_seconds: PositiveFloat = 600
    load_seconds: PositiveFloat = 120
    test_seconds: PositiveFloat = 600
    memory_mb: PositiveInt = 2048
    processes: PositiveInt = 256
    cpus: PositiveFloat = 2
    output_mb: PositiveInt = 16
    call_depth: PositiveInt = 4
    concurrent_runs: PositiveInt = 64
    runs_per_agent: PositiveInt = 16
    backlog: PositiveInt = 50_000
    backlog_per_agent: PositiveInt = 10_000
    retries: NonNegativeInt = 3
    drain_seconds: NonNegativeFloat = 25
    warm_workers: PositiveInt = 32
    idle_seconds: PositiveFloat = 900
    standbys: bool = True


class RepairSettings(Strict):
    model: str = "powerful"
    steps: PositiveInt = 40
    rounds: PositiveInt = 3
    dollars: PositiveFloat = 2
    allowed_packages: list[str] | None = None
    seconds: PositiveFloat = 600


class Settings(ModelSettings, AccessSettings, SignalSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GRAFT_", env_nested_delimiter="__")

    database_url: str | None = None
    public_url: str | None = None
    sandbox: str = "auto"
    docker_base_image: str | None = None
    chat: ChatSettings = ChatSettings()
    git: GitSettings = GitSettings()
    forges: list[ForgeSettings] = []
    packages: PackageSettings = PackageSettings()
    secrets: SecretSettings = SecretSettings()
    gmail: GmailSettings = GmailSettings()
    limits: Limits = Limits()
    repair: RepairSettings = RepairSettings()
    goals: GoalSettings = GoalSettings()
    assistants: AssistantRules = AssistantRules()
    heartbeat: HeartbeatSettings = HeartbeatSettings()  # the default team's
    policy: Policy = Policy()
    teams: dict[str, Team] = {}

    def policy_for(self, team: str, own: dict[str, Any] | None = None) -> Policy:
        teams = self.teams[team].policy.model_dump(exclude_unset=True) if team in self.teams else {}
        return self.policy.changed(teams).changed(own or {})

    def heartbeat_of(self, team: str) -> HeartbeatSettings:
        usual = self.heartbeat if team == DEFAULT_TEAM else HeartbeatSettings()
        return self.teams.get(team, Team()).heartbeat or usual

    @classmethod
    def load(cls, home: Path) -> Self:
        file = home / "graft.toml"
        try:
            return validate(cls, read_toml(file) if file.exists() else {}, f"{file} or GRAFT_*")
        except SettingsError as error:
            raise GraftError(f"a GRAFT_* variable must hold JSON: {error}") from None

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["env_settings"], sources["init_settings"]
