// The shop in TypeORM. Its migrations are what `typeorm migration:generate` would write.

import { DataSource, EntitySchema } from "typeorm";
import { keys, serve } from "../serve.mjs";

const id = { type: "bigint", primary: true, generated: "increment" };
const note = { type: "text" };
const Order = new EntitySchema({ name: "orders", columns: { id, note } });
const Item = new EntitySchema({
  name: "items",
  columns: { id, note },
  relations: {
    order: {
      type: "many-to-one", target: "orders", joinColumn: { name: "order_id" }, cascade: true,
    },
  },
});
const Refund = new EntitySchema({
  name: "refunds",
  columns: { id: { ...id, generated: "identity" }, note },
});

const connect = (options) =>
  new DataSource({ type: "postgres", parseInt8: process.env.KEY_TYPE === "number", ...options })
    .initialize();
const changes = async (source) =>
  (await source.driver.createSchemaBuilder().log()).upQueries.map(({ query }) => query);

const db = await connect({ entities: [Order, Item, Refund] });

async function orderAll(...notes) {
  const items = await db.manager.save(Item, notes.map((note) => ({ note, order: { note } })));
  return { orders: keys(items.map((item) => item.order)), items: keys(items) };
}

await serve({
  async migrate(release) {
    class Migration {
      name = `Release${release.padStart(13, "1")}`;

      async up(runner) {
        for (const statement of await changes(source)) await runner.query(statement);
      }
    }
    const entities = release === "1" ? [Order, Item] : [Order, Item, Refund];
    const source = await connect({ entities, migrations: [Migration] });
    await source.runMigrations();
    await source.destroy();
  },

  order: orderAll,
  order_all: orderAll,

  async refund_all(...notes) {
    const refunds = notes.map((note) => ({ note }));
    await db.manager.insert(Refund, refunds);
    return { refunds: keys(refunds) };
  },

  // TypeORM leaves a generated key out of its own inserts.
  async load_fixtures() {
    await db.query("INSERT INTO orders (id, note) VALUES (5000, 'fixture')");
    await db.query("INSERT INTO items (id, note, order_id) VALUES (5000, 'fixture', 5000)");
    for (const table of ["orders", "items"]) {
      await db.query(
        `SELECT setval(pg_get_serial_sequence('${table}', 'id'), max(id)) FROM ${table}`);
    }
  },

  async reset() {
    await db.query("TRUNCATE orders, items RESTART IDENTITY");
  },

  drift: () => changes(db),
});
