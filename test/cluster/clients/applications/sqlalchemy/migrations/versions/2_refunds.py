import sqlalchemy as sa
from alembic import op

revision = "release2"
down_revision = "release1"


def upgrade():
    op.create_index("ix_orders_note", "orders", ["note"])
    op.create_table(
        "refunds",
        sa.Column("id", sa.BigInteger, sa.Identity(always=True), primary_key=True),
        sa.Column("note", sa.Text),
    )
