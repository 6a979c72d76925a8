"""The shop in SQLAlchemy, with Alembic's migrations."""

import json
import sys

from alembic.autogenerate import compare_metadata
from alembic.command import upgrade
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text
from sqlalchemy.orm import sessionmaker

from models import Base, Item, Order, Refund

engine = create_engine("postgresql+psycopg2://", future=True)
Session = sessionmaker(engine, expire_on_commit=False, future=True)


def save(objects):
    with Session.begin() as session:
        session.add_all(objects)
    return {each.note: each.id for each in objects}


def migrate(number):
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "migrations")
        upgrade(config, f"release{number}")


def order(note):
    return order_all(note)


def order_all(*notes):
    items = [Item(note=note, order=Order(note=note)) for note in notes]
    return {"items": save(items), "orders": {item.note: item.order.id for item in items}}


def refund_all(*notes):
    return {"refunds": save([Refund(note=note) for note in notes])}


def load_fixtures():
    save([Item(id=5000, note="fixture", order=Order(id=5000, note="fixture"))])
    with engine.begin() as connection:
        for table in ("orders", "items"):
            connection.execute(text(f"SELECT setval('{table}_id_seq', max(id)) FROM {table}"))


def reset():
    with engine.begin() as connection:
        connection.execute(text("TRUNCATE orders, items RESTART IDENTITY"))
        connection.execute(text("ALTER SEQUENCE items_id_seq RESTART"))  # no column owns it


def drift():
    with engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"compare_type": True, "compare_server_default": True})
        return [str(change) for change in compare_metadata(context, Base.metadata)]


for request in sys.stdin:
    command, *words = request.split()
    print(json.dumps(globals()[command](*words)), flush=True)
