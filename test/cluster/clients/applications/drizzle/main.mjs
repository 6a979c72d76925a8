// The shop in Drizzle. Its schema is orders.mjs at release 1, and refunds.mjs at release 2.

import { execFileSync } from "node:child_process";
import { drizzle } from "drizzle-orm/node-postgres";
import { migrate } from "drizzle-orm/node-postgres/migrator";
import { keys, serve } from "../serve.mjs";
import { items, orders, refunds } from "./refunds.mjs";

const db = drizzle({ connection: {} });
const kit = (...words) =>
  execFileSync("../node_modules/.bin/drizzle-kit", [...words, "--dialect=postgresql"]).toString();

async function orderAll(...notes) {
  const placed = await db.insert(orders).values(notes.map((note) => ({ note }))).returning();
  const rows = placed.map(({ note, id }) => ({ note, orderId: id }));
  return { orders: keys(placed), items: keys(await db.insert(items).values(rows).returning()) };
}

await serve({
  async migrate(release) {
    kit("generate", `--schema=${release === "1" ? "orders" : "refunds"}.mjs`, "--out=migrations");
    await migrate(db, { migrationsFolder: "migrations" });
  },

  order: orderAll,
  order_all: orderAll,

  async refund_all(...notes) {
    const rows = notes.map((note) => ({ note }));
    return { refunds: keys(await db.insert(refunds).values(rows).returning()) };
  },

  async load_fixtures() {
    await db.insert(orders).values({ id: 5000, note: "fixture" });
    await db.insert(items).values({ id: 5000, note: "fixture", orderId: 5000 });
    for (const table of ["orders", "items"]) {
      await db.execute(
        `SELECT setval(pg_get_serial_sequence('${table}', 'id'), max(id)) FROM ${table}`);
    }
  },

  async reset() {
    await db.execute("TRUNCATE orders, items RESTART IDENTITY");
  },

  // A process of its own, as pushSchema() draws a spinner on the standard output.
  drift() {
    return JSON.parse(execFileSync("node", ["drift.mjs"]).toString().split("\n").at(-2));
  },
});
