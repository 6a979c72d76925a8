// The command loop of the JavaScript shops.

import { createInterface } from "node:readline";

// JSON would print a large number in its shortest form, which is not always its value.
export const keys = (rows) =>
  Object.fromEntries(rows.map(({ note, id }) => [note, BigInt(id).toString()]));

export async function serve(commands) {
  for await (const request of createInterface({ input: process.stdin })) {
    const [command, ...words] = request.split(" ");
    console.log(JSON.stringify((await commands[command](...words)) ?? null));
  }
}
