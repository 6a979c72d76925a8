// The shop in Prisma. Its schema at release n is the first n files of releases/.

import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { PrismaPg } from "@prisma/adapter-pg";
import { keys, serve } from "../serve.mjs";

function prisma(version, words, variables = {}) {
  const env = { ...process.env, CHECKPOINT_DISABLE: "1", ...variables };
  return execFileSync("node", [`../node_modules/${version}/build/index.js`, ...words], { env })
    .toString();
}

const schemaTool = (...words) => prisma("prisma-6", [...words, "--config=migrate.config.mjs"]);

// Prisma 6 demands a URL, although it connects through the adapter.
function writeSchema(release) {
  const parts = [1, 2].slice(0, release).map((n) => readFileSync(`releases/${n}.prisma`));
  const schema = parts.join("\n").replace('"postgresql"', '$&\nurl = "postgres://"');
  writeFileSync("schema.prisma", schema);
}

// Generating needs no schema engine, but downloads one unless it is given a path.
prisma("prisma", ["generate", "--schema=releases"], { PRISMA_SCHEMA_ENGINE_BINARY: "/bin/false" });
const { PrismaClient } = await import("./generated/client.ts");
const db = new PrismaClient({ adapter: new PrismaPg({}) });

await serve({
  // This fails if the database differs from one that the earlier migrations build afresh.
  migrate(release) {
    writeSchema(release);
    schemaTool("migrate", "dev", `--name=release${release}`, "--skip-generate");
  },

  async order(note) {
    const order = await db.order.create({
      data: { note, items: { create: { note } } },
      include: { items: true },
    });
    return { orders: keys([order]), items: keys(order.items) };
  },

  async order_all(...notes) {
    const orders = await db.order.createManyAndReturn({ data: notes.map((note) => ({ note })) });
    const data = orders.map(({ note, id }) => ({ note, orderId: id }));
    return { orders: keys(orders), items: keys(await db.item.createManyAndReturn({ data })) };
  },

  async refund_all(...notes) {
    const data = notes.map((note) => ({ note }));
    return { refunds: keys(await db.refund.createManyAndReturn({ data })) };
  },

  async load_fixtures() {
    const fixture = { id: 5000, note: "fixture" };
    await db.order.create({ data: { ...fixture, items: { create: fixture } } });
    for (const table of ["orders", "items"]) {
      await db.$executeRawUnsafe(
        `SELECT setval(pg_get_serial_sequence('${table}', 'id'), max(id)) FROM ${table}`);
    }
  },

  async reset() {
    await db.$executeRaw`TRUNCATE orders, items RESTART IDENTITY`;
  },

  drift() {
    writeSchema(2);
    copyFileSync("schema.prisma", "found.prisma");
    schemaTool("db", "pull", "--schema=found.prisma");
    return schemaTool("migrate", "diff", "--script",
                      "--from-schema-datamodel=found.prisma", "--to-schema-datamodel=schema.prisma")
      .split("\n").filter((line) => line && !line.startsWith("--"));
  },
});
