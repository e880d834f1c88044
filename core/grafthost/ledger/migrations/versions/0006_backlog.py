"""Tables for backlog."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "pulses",
        sa.Column("team", sa.String(), nullable=False),
        sa.Column("scheduled_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("told", sa.JSON(), nullable=False),
        sa.Column("heads", sa.JSON(), nullable=False),
        sa.Column("goals", sa.JSON(), nullable=False),
        sa.Column("last_brief", sa.JSON()),
        sa.PrimaryKeyConstraint("team", name="pk_pulses"),
    )
    op.create_table(
        "tracked_issues",
        sa.Column("repo", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("triage", sa.JSON(), nullable=False),
        sa.Column("run_id", sa.String()),
        sa.PrimaryKeyConstraint("repo", "number", name="pk_tracked_issues"),
    )
