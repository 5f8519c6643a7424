// Stands around the Worker in every test on workerd. It watches the limits that Cloudflare enforces and workerd
// does not, and fails as Cloudflare does when a test asks for it at /platform. See platform.rs.
import { AsyncLocalStorage } from "node:async_hooks";
import worker, * as product from "./index.js";

// Those of the free plan.
const LIMITS = { connections: 6, fetches: 50, object_calls: 1000, row_bytes: 2_000_000 };
const RESET = "https://platform/reset";

const seen = {
  connections: 0,
  fetches: 0,
  object_calls: 0,
  row_bytes: 0,
  commits: 0,
  webhook_calls: 0,
  open_polls: 0,
  couriers: 0,
  locations: [],
  alarms: [],
};
const faults = {
  webhook_calls: [],
  failing_sql: null,
  clock_ahead_ms: 0,
  commit_ms: 0,
  network_failures_as_answers: false,
  cpu_kill: null,
};
const names = { HUB: new Set(), COURIER: new Set() };
const invocations = new AsyncLocalStorage();

function breach(what) {
  console.error(`platform rule broken: ${what}`);
}

function measure(limit, amount) {
  seen[limit] = Math.max(seen[limit], amount);
  if (amount > LIMITS[limit]) breach(`${amount} ${limit}, of at most ${LIMITS[limit]}`);
}

// What the events of one object share. Each request to the Worker has its own.
function newContext(kind, abort) {
  return { kind, abort, connections: 0, alarm: null, timers: new Map(), now: 0 };
}

function begin(object) {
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
  const answer = realFetch(...request).finally(() => invocation.object.connections--);
  return faults.network_failures_as_answers ? answer.catch(asCloudflareAnswers) : answer;
};

function asCloudflareAnswers(error) {
  if (error.name === "AbortError") throw error;
  const is = (words) => words.test(error.message);
  const [status, code] = is(/tls|ssl|certificate/i) ? [526, 526] : is(/dns|lookup|resolve/i) ? [530, 1016] : [520, 520];
  return new Response(`error code: ${code}`, { status });
}

// An object's clock does not pass its earliest pending timer, and a new timer counts from that held time.
const [realNow, realSetTimeout, realClearTimeout] = [Date.now, setTimeout, clearTimeout];

function heldNow(object) {
  let now = realNow();
  for (const due of object.timers.values()) now = Math.min(now, due);
  return (object.now = Math.max(object.now, now));
}

Date.now = () => {
  const object = invocations.getStore()?.object;
  // This stops the running code as the CPU limit does: no `catch` or `finally` runs, and the isolate lives on.
  if (object && faults.cpu_kill === object.kind) {
    faults.cpu_kill = null;
    object.abort();
  }
  return (object ? heldNow(object) : realNow()) + faults.clock_ahead_ms;
};

globalThis.setTimeout = (callback, delay) => {
  const { object } = invocations.getStore();
  const due = heldNow(object) + delay;
  const fire = async () => {
    callback();
    // A timer is pending until the microtasks that it started have run.
    for (let turn = 0; turn < 8; turn++) await null;
    object.timers.delete(id);
  };
  const id = realSetTimeout(fire, Math.max(0, due - realNow()));
  object.timers.set(id, due);
  return id;
};

globalThis.clearTimeout = (id) => {
  invocations.getStore().object.timers.delete(id);
  realClearTimeout(id);
};

const LOST = { message: "Network connection lost.", retryable: true };
const ERRORS = {
  retryable: LOST,
  answer_lost: LOST,
  retryable_after_ten_seconds: LOST,
  reset: { message: "Durable Object reset.", remote: true, overloaded: true, durableObjectReset: true },
  overloaded: { message: "Durable Object is overloaded.", retryable: true, overloaded: true },
  fatal: { message: "Internal error." },
};

async function call(stub, url, options) {
  if (!url.includes("/webhooks/")) return stub.fetch(url, options);
  seen.webhook_calls++;
  const fault = faults.webhook_calls.shift();
  if (!fault) return stub.fetch(url, options);
  if (fault === "older_hub") return Response.json({ code: "not_found", message: "No such path." }, { status: 404 });
  if (fault === "newer_hub") return stub.fetch(url.replace(/\d+$/, "0"), options);
  if (fault === "answer_lost") await (await stub.fetch(url, options)).arrayBuffer();
  if (fault === "retryable_after_ten_seconds") faults.clock_ahead_ms += 10_000;
  throw Object.assign(new Error(), ERRORS[fault]);
}

function watchStub(stub) {
  let hasFailed = false;
  return {
    fetch(url, options) {
      if (hasFailed) breach("a stub was used again after an error");
      measure("object_calls", ++current().object_calls);
      const polls = Number(url.includes("/changes"));
      seen.open_polls += polls;
      const noteFailure = (error) => {
        hasFailed = true;
        throw error;
      };
      return call(stub, url, options).catch(noteFailure).finally(() => (seen.open_polls -= polls));
    },
  };
}

// workerd has no jurisdictions. Here each has its own objects, as on Cloudflare.
function watchNamespace(env, binding, jurisdiction) {
  const within = (name) => (jurisdiction ? `${jurisdiction}/${name}` : name);
  return {
    jurisdiction: (name) => watchNamespace(env, binding, name),
    idFromName: (name) => env[binding].idFromName(within(name)),
    getByName(name, options) {
      if (!names[binding].has(within(name))) seen.locations.push([within(name), options?.locationHint ?? null]);
      names[binding].add(within(name));
      seen.couriers = names.COURIER.size;
      return watchStub(env[binding].getByName(within(name), options));
    },
  };
}

function watchBindings(env) {
  return { ...env, HUB: watchNamespace(env, "HUB"), COURIER: watchNamespace(env, "COURIER") };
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

function watchStorage(storage, object) {
  const [transactionSync, setAlarm] = [storage.transactionSync.bind(storage), storage.setAlarm.bind(storage)];
  storage.transactionSync = (work) => {
    measure("commits", ++current().commits);
    for (const until = realNow() + faults.commit_ms; realNow() < until; );
    return transactionSync(work);
  };
  storage.setAlarm = (time) => {
    const due = time - faults.clock_ahead_ms;
    if (object.alarm && due <= object.now) breach("an alarm's handler set it for now, which may never fire");
    return setAlarm(due);
  };
  watchSql(storage.sql);
}

class Watched {
  constructor(kind, Class, state, env) {
    this.context = newContext(kind, () => state.abort("exceeded its CPU limit"));
    watchStorage(state.storage, this.context);
    this.state = state;
    this.product = new Class(state, watchBindings(env));
  }

  fetch(request) {
    if (request.url === RESET) this.state.abort("reset by a test");
    return invocations.run(begin(this.context), () => this.product.fetch(request));
  }
}

export class Courier extends Watched {
  constructor(state, env) {
    super("courier", product.Courier, state, env);
  }
}

export class Hub extends Watched {
  constructor(state, env) {
    super("hub", product.Hub, state, env);
  }

  async alarm() {
    this.context.alarm = begin(this.context);
    try {
      await invocations.run(this.context.alarm, () => this.product.alarm());
    } catch (error) {
      breach(`an alarm threw, and would be dropped the seventh time: ${error}`);
    }
    this.context.alarm = null;
    seen.alarms.push(await this.state.storage.getAlarm());
  }
}

async function obey({ reset, cron, ...wanted }, env) {
  Object.assign(faults, wanted);
  if (cron) await invocations.run(begin(newContext("cron")), () => worker.scheduled({}, watchBindings(env)));
  const resetOne = (name) => env[reset].getByName(name).fetch(RESET);
  await Promise.allSettled([...(names[reset] ?? [])].map(resetOne));
  return Response.json(seen);
}

export default {
  async fetch(request, env, context) {
    if (request.url.endsWith("/platform")) return obey(await request.json(), env);
    const invocation = begin(newContext("worker", () => context.abort(new Error("exceeded its CPU limit"))));
    return invocations.run(invocation, () => worker.fetch(request, watchBindings(env), context));
  },
};
