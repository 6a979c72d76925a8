import { bigint, bigserial, pgTable, text } from "drizzle-orm/pg-core";

// "bigint" or "number"
export const mode = process.env.KEY_TYPE ?? "bigint";

export const orders = pgTable("orders", {
  id: bigserial({ mode }).primaryKey(),
  note: text(),
});

export const items = pgTable("items", {
  id: bigint({ mode }).primaryKey().generatedByDefaultAsIdentity(),
  note: text(),
  orderId: bigint("order_id", { mode }).references(() => orders.id),
});
