"""Each table has another of SQLAlchemy's three kinds of generated key."""

from sqlalchemy import BigInteger, Column, ForeignKey, Identity, Sequence, Text
from sqlalchemy.orm import declarative_base, relationship

Base = declarative_base()


class Order(Base):
    __tablename__ = "orders"
    id = Column(BigInteger, primary_key=True)
    note = Column(Text, index=True)


class Item(Base):
    __tablename__ = "items"
    id = Column(BigInteger, Sequence("items_id_seq"), primary_key=True)
    note = Column(Text)
    order_id = Column(ForeignKey("orders.id"))
    order = relationship(Order)


class Refund(Base):
    __tablename__ = "refunds"
    id = Column(BigInteger, Identity(always=True), primary_key=True)
    note = Column(Text)
