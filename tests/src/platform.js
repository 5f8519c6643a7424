// Stands around the Worker in every test on workerd. It watches the limits that Cloudflare enforces and workerd
// does not, and fails as Cloudflare does when a test asks for it at /platform. See platform.rs.
import { AsyncLocalStorage } from "node:async_hooks";
import worker, * as product from "./index.js";

// Those of the free plan.
const LIMITS = { connections: 6, fetches: 50, object_calls: 1000, row_bytes: 2_000_000 };
const RESET = "https://platform/reset";

const seen = { connections: 0, fetches: 0, object_calls: 0, row_bytes: 0, commits: 0, webhook_calls: 0, alarms: [] };
const faults = { webhook_calls: [], failing_sql: null, clock_ahead_ms: 0 };
const names = { HUB: new Set(), COURIER: new Set() };
const invocations = new AsyncLocalStorage();

function breach(what) {
  console.error(`platform rule broken: ${what}`);
}

function measure(limit, amount) {
  seen[limit] = Math.max(seen[limit], amount);
  if (amount > LIMITS[limit]) breach(`${amount} ${limit}, of at most ${LIMITS[limit]}`);
}

function begin(object = { connections: 0 }) {
  return { object, fetches: 0, object_calls: 0, commits: 0 };
}

// Requests wake a running alarm, so what their object does meanwhile is counted as the alarm's.
function current() {
  const invocation = invocations.getStore();
  return invocation.object.alarm ?? invocation;
}

const realFetch = globalThis.fetch;
globalThis.fetch = (...request) => {
  const invocation = current();
  measure("fetches", ++invocation.fetches);
  measure("connections", ++invocation.object.connections);
  return realFetch(...request).finally(() => invocation.object.connections--);
};

const realNow = Date.now;
Date.now = () => realNow() + faults.clock_ahead_ms;

const ERRORS = {
  retryable: { message: "Network connection lost.", retryable: true },
  answer_lost: { message: "Network connection lost.", retryable: true },
  overloaded: { message: "Durable Object is overloaded.", retryable: true, overloaded: true },
  fatal: { message: "Internal error." },
};

async function call(stub, url, options) {
  if (!url.includes("/webhooks/")) return stub.fetch(url, options);
  seen.webhook_calls++;
  const fault = faults.webhook_calls.shift();
  if (!fault) return stub.fetch(url, options);
  if (fault === "answer_lost") await (await stub.fetch(url, options)).arrayBuffer();
  throw Object.assign(new Error(), ERRORS[fault]);
}

function watchStub(stub) {
  let hasFailed = false;
  return {
    fetch(url, options) {
      if (hasFailed) breach("a stub was used again after an error");
      measure("object_calls", ++current().object_calls);
      return call(stub, url, options).catch((error) => {
        hasFailed = true;
        throw error;
      });
    },
  };
}

function watchBindings(env) {
  const watch = (binding) => ({
    idFromName: (name) => env[binding].idFromName(name),
    getByName(name) {
      names[binding].add(name);
      return watchStub(env[binding].getByName(name));
    },
  });
  return { ...env, HUB: watch("HUB"), COURIER: watch("COURIER") };
}

function watchSql(sql) {
  const exec = sql.exec.bind(sql);
  const bytes = (value) => (typeof value === "string" ? new Blob([value]).size : (value?.byteLength ?? 8));
  sql.exec = (statement, ...parameters) => {
    if (faults.failing_sql && statement.match(faults.failing_sql)) throw new Error("SQLITE_FULL");
    measure("row_bytes", parameters.reduce((sum, value) => sum + bytes(value), 0));
    return exec(statement, ...parameters);
  };
}

function watchStorage(storage) {
  const [transactionSync, setAlarm] = [storage.transactionSync.bind(storage), storage.setAlarm.bind(storage)];
  storage.transactionSync = (work) => {
    measure("commits", ++current().commits);
    return transactionSync(work);
  };
  storage.setAlarm = (time) => setAlarm(time - faults.clock_ahead_ms);
  watchSql(storage.sql);
}

class Watched {
  counts = { connections: 0, alarm: null };

  constructor(Class, state, env) {
    watchStorage(state.storage);
    this.state = state;
    this.product = new Class(state, watchBindings(env));
  }

  fetch(request) {
    if (request.url === RESET) this.state.abort("reset by a test");
    return invocations.run(begin(this.counts), () => this.product.fetch(request));
  }
}

export class Courier extends Watched {
  constructor(state, env) {
    super(product.Courier, state, env);
  }
}

export class Hub extends Watched {
  constructor(state, env) {
    super(product.Hub, state, env);
  }

  async alarm() {
    this.counts.alarm = begin(this.counts);
    try {
      await invocations.run(this.counts.alarm, () => this.product.alarm());
    } catch (error) {
      breach(`an alarm threw, and would be dropped the seventh time: ${error}`);
    }
    this.counts.alarm = null;
    seen.alarms.push(await this.state.storage.getAlarm());
  }
}

async function obey({ reset, cron, ...wanted }, env) {
  Object.assign(faults, wanted);
  if (cron) await invocations.run(begin(), () => worker.scheduled({}, watchBindings(env)));
  const resetOne = (name) => env[reset].getByName(name).fetch(RESET);
  await Promise.allSettled([...(names[reset] ?? [])].map(resetOne));
  return Response.json(seen);
}

export default {
  async fetch(request, env, context) {
    if (request.url.endsWith("/platform")) return obey(await request.json(), env);
    return invocations.run(begin(), () => worker.fetch(request, watchBindings(env), context));
  },
};
