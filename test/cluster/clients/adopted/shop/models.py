from django.db import models


class Order(models.Model):
    id = models.BigAutoField(primary_key=True)


class Item(models.Model):
    id = models.BigAutoField(primary_key=True)
    order = models.ForeignKey(Order, on_delete=models.CASCADE)
