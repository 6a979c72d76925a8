from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel("Order", [
            ("id", models.BigAutoField(
                auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ("note", models.TextField()),
        ], options={"db_table": "orders"}),
        migrations.CreateModel("Item", [
            ("id", models.BigAutoField(
                auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ("note", models.TextField()),
            ("order", models.ForeignKey("shop.Order", on_delete=models.CASCADE)),
        ], options={"db_table": "items"}),
    ]
