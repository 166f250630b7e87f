// Fastify + BullMQ: `bullmq.js serve TUNING PORT`, or `bullmq.js work TUNING HANDLER CONCURRENCY`.
//
// A tuning is MODE:COUNT. COUNT is how many queues or workers share the load, each on a connection
// of its own. MODE is `plain`, `auto` (ioredis's auto-pipelining) or, for queues, `bulk` (addBulk).
import { createHmac, timingSafeEqual } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import Fastify from "fastify";
import Redis from "ioredis";
import pino from "pino";

const log = pino(pino.destination({ sync: false }));
const { SECRET, REDIS_URL } = process.env;
const REPLICAS = Number(process.env.REPLICAS);

function connect(mode) {
  const { hostname: host, port, searchParams } = new URL(REDIS_URL);
  const ca = searchParams.get("ssl_ca_certs");
  return new Redis({
    host,
    port,
    tls: ca ? { ca: readFileSync(ca) } : undefined,
    maxRetriesPerRequest: null,
    enableAutoPipelining: mode === "auto",
  });
}

function isSigned(body, signature = "") {
  const expected = Buffer.from(`sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`);
  const given = Buffer.from(signature);
  return given.length === expected.length && timingSafeEqual(given, expected);
}

// Calls `flush` with all the items that came while its last call ran.
function batched(flush) {
  let open = null;
  let last = Promise.resolve();
  return (item) => {
    if (!open) {
      const items = (open = []);
      last = last.then(nextTurn, nextTurn).then(() => {
        open = null;
        return flush(items);
      });
    }
    open.push(item);
    return last;
  };
}

// Its `store(job)` resolves once the job is as safe as hookgate would have it.
async function openQueue(mode) {
  const connection = connect(mode);
  // Completed jobs are kept, as by default: `jobId` stops a duplicate only while its job exists.
  const defaultJobOptions = { attempts: 15, backoff: { type: "exponential", delay: 1000 } };
  const queue = new Queue("github", { connection, defaultJobOptions });
  await queue.waitUntilReady();
  async function confirm() {
    if (REPLICAS && (await connection.wait(REPLICAS, 3000)) < REPLICAS) {
      throw new Error("no replica confirmed the write");
    }
  }
  const confirmTogether = batched(confirm);
  async function add({ name, data, opts }) {
    await queue.add(name, data, opts);
    if (REPLICAS) await confirmTogether();
  }
  const addTogether = batched((jobs) => queue.addBulk(jobs).then(confirm));
  return { store: mode === "bulk" ? addTogether : add, waiting: 0, connection };
}

function openPool(tuning) {
  const [mode, count] = tuning.split(":");
  return Promise.all(Array.from({ length: count }, () => openQueue(mode)));
}

async function serve(tuning, port) {
  let pool = await openPool(tuning);
  const app = Fastify({ bodyLimit: 25 * 2 ** 20 });
  app.addContentTypeParser("application/json", { parseAs: "buffer" }, (_, body, done) => {
    done(null, body);
  });
  app.post("/hooks/github", async ({ body, headers }, reply) => {
    if (!isSigned(body, headers["x-hub-signature-256"])) return reply.code(401).send();
    const id = headers["x-github-delivery"];
    const type = headers["x-github-event"];
    const queue = pool.reduce((best, next) => (next.waiting < best.waiting ? next : best));
    queue.waiting++;
    try {
      await queue.store({ name: type, data: { body: body.toString() }, opts: { jobId: id } });
    } finally {
      queue.waiting--;
    }
    log.info({ id, type }, "delivery");
    return reply.send();
  });
  // So that a trial of many tunings has to warm V8 up only once.
  app.put("/tuning/:tuning", async ({ params }, reply) => {
    for (const { connection } of pool) connection.disconnect();
    pool = await openPool(params.tuning);
    return reply.send();
  });
  await app.listen({ host: "127.0.0.1", port: Number(port) });
}

const handlers = {
  parse: (job) => void JSON.parse(job.data.body),
  wait_async: () => sleep(50),
  stamp: (job) => appendFileSync("starts", `${job.id} ${Number(process.hrtime.bigint()) / 1e9}\n`),
};

function work(tuning, handler, concurrency) {
  const [mode, most] = tuning.split(":");
  const count = Math.min(most, concurrency);
  for (let n = 0; n < count; n++) {
    const options = { connection: connect(mode), concurrency: Math.floor(concurrency / count) };
    const worker = new Worker("github", async (job) => handlers[handler](job), options);
    worker.on("completed", (job) => log.info({ id: job.id, type: job.name }, "done"));
    worker.on("failed", (job, err) => log.error({ id: job.id, err }, "failed"));
  }
}

const [command, ...rest] = process.argv.slice(2);
await { serve, work }[command](...rest);
