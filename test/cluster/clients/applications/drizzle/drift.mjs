// Prints the statements that `drizzle-kit push` would run, on the last line.

import { pushSchema } from "drizzle-kit/api";
import { drizzle } from "drizzle-orm/node-postgres";
import * as schema from "./refunds.mjs";

const db = drizzle({ connection: {} });
const { statementsToExecute } = await pushSchema(schema, db);
console.log(`\n${JSON.stringify(statementsToExecute)}`);
await db.$client.end();
