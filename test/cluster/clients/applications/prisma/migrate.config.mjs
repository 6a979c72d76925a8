// Prisma 7's schema engine is a program that no registry holds. Prisma 6 has it as WebAssembly,
// which reaches the database through an adapter. It is experimental, and needs three mends.

import { PrismaPg } from "@prisma/adapter-pg";
import pg from "pg";

const [CHAR, NAME, TEXT, NAME_ARRAY, TEXT_ARRAY] = [18, 19, 25, 1003, 1009];
const READ_AS = { [CHAR]: TEXT, [NAME]: TEXT, [NAME_ARRAY]: TEXT_ARRAY };

// The adapter refuses the catalog's own string types.
const { handleRowDescription } = pg.Query.prototype;
pg.Query.prototype.handleRowDescription = function (message) {
  for (const field of message.fields) {
    field.dataTypeID = READ_AS[field.dataTypeID] ?? field.dataTypeID;
  }
  handleRowDescription.call(this, message);
};

// It also drops its shadow database while it is connected to it. Ours goes with the server.
class Adapter extends PrismaPg {
  async connectToShadowDb() {
    const database = `shadow_${crypto.randomUUID()}`;
    const main = await this.connect();
    await main.executeScript(`CREATE DATABASE "${database}"`);
    await main.dispose();
    return new PrismaPg({ database, allowExitOnIdle: true }).connect();
  }
}

// The engine never cancels its timeouts, which would keep the process for a minute.
const { setTimeout } = globalThis;
globalThis.setTimeout = (callback, milliseconds, ...rest) => {
  const timer = setTimeout(callback, milliseconds, ...rest);
  return milliseconds >= 10_000 ? timer.unref() : timer;
};

export default {
  experimental: { adapter: true },
  engine: "js",
  adapter: async () => new Adapter({ allowExitOnIdle: true }),
  migrations: { path: "migrations" },
};
