from django.db import models


class Order(models.Model):
    note = models.TextField(db_index=True)

    class Meta:
        db_table = "orders"


class Item(models.Model):
    note = models.TextField()
    order = models.ForeignKey(Order, on_delete=models.CASCADE)

    class Meta:
        db_table = "items"


class Refund(models.Model):
    note = models.TextField()

    class Meta:
        db_table = "refunds"
