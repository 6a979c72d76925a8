import sqlalchemy as sa
from alembic import op

revision = "release1"
down_revision = None


def upgrade():
    op.create_table(
        "orders",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("note", sa.Text),
    )
    op.execute(sa.schema.CreateSequence(sa.Sequence("items_id_seq")))
    op.create_table(
        "items",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("note", sa.Text),
        sa.Column("order_id", sa.BigInteger, sa.ForeignKey("orders.id")),
    )
