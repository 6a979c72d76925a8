// Queues jobs with one release of graphile-worker and runs them. Prints the jobs' keys.
//
// Usage: node graphile_worker.cjs RELEASE

const assert = require("node:assert");
const { Logger, makeWorkerUtils, runOnce } = require(`graphile-worker-${process.argv[2]}`);

async function main() {
  const silent = new Logger(() => () => {});
  const options = { connectionString: process.env.DATABASE_URL, logger: silent };
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  const queued = [];
  for (const spec of [{}, { queueName: `queue${process.pid}` }, { jobKey: "once" }]) {
    queued.push((await utils.addJob("greet", {}, spec)).id);
  }
  await utils.release();

  const done = [];
  await runOnce({ ...options, taskList: { greet: (_, { job }) => void done.push(job.id) } });
  assert.deepStrictEqual(done.filter((id) => queued.includes(id)).sort(), [...queued].sort());
  console.log(done.join(" "));
}

main();
