// Sending, draining and idling, step for step as in workload/src/drive.rs, which has the reasons.
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * @typedef {object} Plan
 * @property {'Send' | 'Work' | 'Idle'} task
 * @property {'Now' | 'Together' | 'Scattered' | 'Paced'} due
 * @property {number} jobs
 * @property {number} send_ms
 * @property {number} callers
 * @property {number} per_call
 * @property {number} payload
 * @property {number} keys
 *
 * @typedef {{ system: string, url: string, lead_ms: number, plan: Plan }} Setup
 * @typedef {{ i: number, due: number, pad: string }} Message
 * @typedef {(job: { data: Message }) => Promise<void>} Handler
 * @typedef {Record<string, number>} Figures
 *
 * @typedef {object} Driver
 * @property {(message: Message) => Promise<unknown>} send
 * @property {(messages: Message[]) => Promise<unknown>} sendAll
 * @property {(handler: Handler) => Promise<unknown>} work
 * @property {() => Promise<number>} stored
 */

const DAY_MS = 86_400_000;
const WARM_UP_MS = 600;
const FRAME = '{"i":,"due":,"pad":""}'.length;

const now = () => performance.timeOrigin + performance.now();

/**
 * The messages of one call.
 * @param {Plan} plan
 * @param {number} from
 * @param {number} firstDue
 * @returns {Message[]}
 */
function messages(plan, from, firstDue) {
  return Array.from({ length: Math.min(plan.per_call, plan.jobs - from) }, (_, k) => {
    const i = from + k;
    const due = plan.due === 'Paced' ? firstDue + i : firstDue;
    return { i, due, pad: 'x'.repeat(plan.payload - FRAME - `${i}${due}`.length) };
  });
}

/**
 * @param {Driver} driver
 * @param {number} expected
 */
async function expectStored(driver, expected) {
  const stored = await driver.stored();
  if (stored !== expected) throw new Error(`${stored} jobs are stored, and ${expected} should be`);
}

/**
 * @param {Driver} driver
 * @param {Setup} setup
 * @returns {Promise<Figures>}
 */
async function send(driver, { plan }) {
  let sent = 0;
  /** @type {(ms: number, jobs: number) => Promise<unknown>} */
  const sendFor = (ms, jobs) => {
    const end = now() + ms;
    const caller = async () => {
      while (sent < jobs && now() < end) {
        const batch = messages(plan, sent, plan.due === 'Now' ? 0 : Date.now() + DAY_MS);
        sent += batch.length;
        await (plan.per_call === 1 ? driver.send(batch[0]) : driver.sendAll(batch));
      }
    };
    return Promise.all(Array.from({ length: plan.callers }, caller));
  };
  // Untimed, to warm the JIT.
  await sendFor(WARM_UP_MS, plan.jobs / 5);
  const [warm, start] = [sent, now()];
  await sendFor(plan.send_ms, plan.jobs);
  const rate = ((sent - warm) * 1000) / (now() - start);
  await expectStored(driver, sent);
  return { rate, sent };
}

/**
 * @param {Driver} driver
 * @param {Setup} setup
 * @returns {Promise<Figures>}
 */
async function work(driver, { plan, lead_ms }) {
  const began = Date.now();
  const firstDue = plan.due === 'Now' ? 0 : began + lead_ms;
  for (let from = 0; from < plan.jobs; from += plan.per_call) {
    await driver.sendAll(messages(plan, from, firstDue));
  }

  const runs = new Uint8Array(plan.jobs);
  /** @type {number[]} */
  const late = [];
  let finish = () => {};
  /** @type {Promise<void>} */
  const allRan = new Promise((resolve) => (finish = resolve));
  const start = firstDue || now();
  // groupmq strands a few delayed jobs until they time out, so it is timed on the first nine tenths.
  const timed = firstDue && plan.keys ? Math.floor(plan.jobs * 0.9) : plan.jobs;
  await driver.work(async ({ data }) => {
    if (++runs[data.i] === 1 && late.push(now() - data.due) === timed) finish();
  });
  const load_ms = now() - began;
  if (firstDue && firstDue - now() < 50) return { load_ms, overran: 1 };

  await allRan;
  if (timed < plan.jobs) return { load_ms, rate: (timed * 1000) / (now() - start) };
  while (await driver.stored()) await sleep(1);
  const rate = (plan.jobs * 1000) / (now() - start);

  await sleep(100);
  const wrong = runs.filter((count) => count !== 1).length;
  if (wrong) throw new Error(`${wrong} jobs did not run exactly once`);
  late.splice(0, late.length / 6);
  late.sort((a, b) => a - b);
  const at = (/** @type {number} */ share) => late[Math.floor(late.length * share)];
  return { load_ms, rate, late_min: at(0), late_p50: at(0.5), late_p99: at(0.99) };
}

/**
 * @param {Driver} driver
 * @param {Setup} setup
 * @returns {Promise<Figures>}
 */
export async function drive(driver, setup) {
  const { task, due } = setup.plan;
  if (due === 'Scattered') throw new Error('no JavaScript workload is scattered');
  if (task === 'Send') return send(driver, setup);
  if (task === 'Work') return work(driver, setup);
  await driver.work(async () => {});
  return {};
}
