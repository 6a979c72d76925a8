"""Uses both generators from SQLAlchemy, and prints what it saw as JSON. The PG* variables apply."""

import json

from sqlalchemy import BigInteger, Column, ForeignKey, MetaData, Sequence, Text
from sqlalchemy import create_engine, insert, text
from sqlalchemy.orm import Session, declarative_base
from sqlalchemy.schema import CreateTable

Base = declarative_base()
Sequence("items_id_seq", metadata=Base.metadata)


class Order(Base):
    __tablename__ = "orders"
    id = Column(BigInteger, primary_key=True, server_default=text("snowflake_id('twitter')"))
    note = Column(Text)


class Item(Base):
    __tablename__ = "items"
    id = Column(BigInteger, primary_key=True, server_default=text("segment_id('items_id_seq')"))
    order_id = Column(ForeignKey("orders.id"))


def add(session, count):
    orders = [Order() for _ in range(count)]
    session.add_all(orders)
    session.flush()
    items = [Item(order_id=order.id) for order in orders]
    session.add_all(items)
    session.commit()
    return {"orders": [order.id for order in orders], "items": [item.id for item in items]}


engine = create_engine("postgresql+psycopg2://", future=True)
Base.metadata.create_all(engine)

with Session(engine, expire_on_commit=False) as session:
    seen = {"single": add(session, 1), "bulk": add(session, 100)}
    session.execute(insert(Order), [{"id": 7}])
    session.execute(insert(Item), [{"id": 5000, "order_id": 7}])
    session.execute(text("SELECT setval('items_id_seq', max(id)) FROM items"))
    seen["after_fixtures"] = add(session, 1)

reflected = MetaData()
reflected.reflect(engine, only=["orders", "items"])
seen["reflected"] = "".join(str(CreateTable(t).compile(engine)) for t in reflected.sorted_tables)
with engine.begin() as connection:
    result = connection.execute(insert(reflected.tables["orders"]).values(note="reflected"))
    seen["reflected_key"] = result.inserted_primary_key[0]
print(json.dumps(seen))
