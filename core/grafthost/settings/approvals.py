"""How requests for a decision are treated."""

from typing import Annotated

from pydantic import Field

from grafthost.common.formats import Strict

Hours = Annotated[float, Field(gt=0, le=24 * 366)]


class ApprovalPolicy(Strict):
    reviewers: int = Field(1, ge=1, le=10)  # different people, who must all approve
    expire_hours: Hours = 72
    remind_hours: Hours = 24
    tools: list[str] = []  # names or patterns of tools that a model may call only with approval
    marked_reads: bool = False  # whether a marked run needs approval to read too
