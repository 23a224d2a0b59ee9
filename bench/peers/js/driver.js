// The JavaScript peers, each on the settings that measured best for it.
import { drive } from './workload.js';

/** @import { Driver, Message, Setup } from './workload.js' */

/** @type {Setup} */
const setup = JSON.parse(process.argv[2]);
const { plan } = setup;
const url = new URL(setup.url);
const address = { host: url.hostname, port: Number(url.port) };

async function connect() {
  const { Redis } = await import('ioredis');
  const redis = new Redis({ ...address, maxRetriesPerRequest: null });
  await redis.ping();
  return redis;
}

/**
 * Makes a function that adds up the lengths of some Redis keys.
 * @param {[command: string, key: string][]} lengths
 */
async function counter(lengths) {
  const redis = await connect();
  return async () => {
    const replies = (await redis.multi(lengths).exec()) ?? [];
    return replies.reduce((sum, [, length]) => sum + Number(length), 0);
  };
}

/**
 * A job in the form that BullMQ and bunqueue share.
 * @param {Message} data
 */
function delayedJob(data) {
  const timestamp = Date.now();
  const opts = { timestamp, delay: Math.max(data.due - timestamp, 0), removeOnComplete: true };
  return { name: 'j', data, opts };
}

/** @type {Record<string, () => Promise<Driver>>} */
const peers = {
  async BullMQ() {
    const { Queue, Worker } = await import('bullmq');
    const queue = new Queue('q', { connection: address });
    await queue.waitUntilReady();
    return {
      send: (message) => queue.add('j', message, delayedJob(message).opts),
      sendAll: (messages) => queue.addBulk(messages.map(delayedJob)),
      work: (handler) =>
        new Worker('q', handler, { connection: address, concurrency: 100 }).waitUntilReady(),
      stored: await counter([
        ['zcard', 'bull:q:delayed'],
        ['llen', 'bull:q:wait'],
        ['llen', 'bull:q:active'],
      ]),
    };
  },

  async 'bee-queue'() {
    const { default: Queue } = await import('bee-queue');
    const settings = {
      redis: address,
      getEvents: false,
      sendEvents: false,
      storeJobs: false,
      removeOnSuccess: true,
      delayedDebounce: 0,
    };
    const queue = await new Queue('q', { ...settings, isWorker: false }).ready();
    const job = (/** @type {Message} */ message) => queue.createJob(message).delayUntil(message.due);
    return {
      send: (message) => job(message).save(),
      sendAll: (messages) => queue.saveAll(messages.map(job)),
      async work(handler) {
        const worker = await new Queue('q', { ...settings, activateDelayedJobs: true }).ready();
        worker.process(100, handler);
      },
      stored: await counter([
        ['zcard', 'bq:q:delayed'],
        ['llen', 'bq:q:waiting'],
        ['llen', 'bq:q:active'],
      ]),
    };
  },

  async groupmq() {
    const { Queue, Worker } = await import('groupmq');
    const settings = { namespace: 'q', keepCompleted: 0, schedulerLockTtlMs: 1 };
    // It has no bulk call: `autoBatch` gathers single ones.
    const autoBatch = { size: Math.max(plan.callers, plan.per_call), maxWaitMs: 1 };
    const queue = new Queue({ ...settings, redis: await connect(), autoBatch });
    const send = (/** @type {Message} */ data) =>
      queue.add({ groupId: `g${data.i % plan.keys}`, data, runAt: data.due || undefined });
    return {
      send,
      sendAll: (messages) => Promise.all(messages.map(send)),
      async work(handler) {
        const queue = new Queue({ ...settings, redis: await connect() });
        void new Worker({ queue, handler, concurrency: 32, schedulerIntervalMs: 5 }).run();
      },
      stored: await counter([
        ['zcard', 'groupmq:q:delayed'],
        ['zcard', 'groupmq:q:processing'],
      ]),
    };
  },

  // Its writes are buffered, which is its default, and not `durable`.
  async bunqueue() {
    const { Queue, Worker } = await import('bunqueue/client');
    const file = { embedded: true, dataPath: decodeURIComponent(url.pathname) };
    const queue = new Queue('q', file);
    return {
      send: (message) => queue.add('j', message, delayedJob(message).opts),
      sendAll: (messages) => queue.addBulk(messages.map(delayedJob)),
      work: async (handler) =>
        new Worker('q', handler, { ...file, concurrency: 64, batchSize: 100, drainDelay: 1 }),
      async stored() {
        const { waiting, active, delayed } = await queue.getJobCountsAsync();
        return waiting + active + delayed;
      },
    };
  },
};

process.stdin.on('end', () => process.exit()).resume();
console.log(JSON.stringify(await drive(await peers[setup.system](), setup)));
