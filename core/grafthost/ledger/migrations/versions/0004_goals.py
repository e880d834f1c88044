"""Steps of goals and workflows, evals, tracked issues and heartbeats."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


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
    op.create_table(
        "verdicts",
        sa.Column("agent_id", sa.String(), nullable=False),
        sa.Column("commits", sa.String(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["agent_id"], ["agents.id"], name="fk_verdicts_agent_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("agent_id", "commits", name="pk_verdicts"),
    )
    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("step", sa.String()))
        batch_op.add_column(sa.Column("graph", sa.JSON()))
        batch_op.add_column(sa.Column("stages", sa.JSON()))
