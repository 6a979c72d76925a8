import { bigint, pgTable, text } from "drizzle-orm/pg-core";
import { mode } from "./orders.mjs";

export * from "./orders.mjs";

export const refunds = pgTable("refunds", {
  id: bigint({ mode }).primaryKey().generatedAlwaysAsIdentity(),
  note: text(),
});
