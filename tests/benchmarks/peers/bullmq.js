// Fastify + BullMQ: `bullmq.js serve --port PORT`, or `bullmq.js work HANDLER CONCURRENCY`.
import { createHmac, timingSafeEqual } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import Fastify from "fastify";
import Redis from "ioredis";
import pino from "pino";

const [command, first, second] = process.argv.slice(2);
const log = pino(pino.destination({ sync: false }));
const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
const { SECRET } = process.env;

function isSigned(body, signature = "") {
  const expected = Buffer.from(`sha256=${createHmac("sha256", SECRET).update(body).digest("hex")}`);
  const given = Buffer.from(signature);
  return given.length === expected.length && timingSafeEqual(given, expected);
}

async function serve(port) {
  // Completed jobs are kept, as by default: `jobId` stops a duplicate only while its job exists.
  const defaultJobOptions = { attempts: 15, backoff: { type: "exponential", delay: 1000 } };
  const queue = new Queue("github", { connection, defaultJobOptions });
  const app = Fastify({ bodyLimit: 25 * 2 ** 20 });
  app.addContentTypeParser("application/json", { parseAs: "buffer" }, (_, body, done) => {
    done(null, body);
  });
  app.post("/hooks/github", async ({ body, headers }, reply) => {
    if (!isSigned(body, headers["x-hub-signature-256"])) return reply.code(401).send();
    const id = headers["x-github-delivery"];
    const type = headers["x-github-event"];
    await queue.add(type, { body: body.toString() }, { jobId: id });
    log.info({ id, type }, "delivery");
    return reply.send();
  });
  await app.listen({ host: "127.0.0.1", port });
}

const handlers = {
  parse: (job) => void JSON.parse(job.data.body).ref,
  wait_async: () => sleep(50),
  stamp: (job) => appendFileSync("starts", `${job.id} ${Number(process.hrtime.bigint()) / 1e9}\n`),
};

function work(handler, concurrency) {
  const worker = new Worker("github", async (job) => handler(job), { connection, concurrency });
  worker.on("completed", (job) => log.info({ id: job.id, type: job.name }, "done"));
  worker.on("failed", (job, err) => log.error({ id: job.id, err }, "failed"));
}

if (command === "serve") await serve(Number(second));
else work(handlers[first], Number(second));
