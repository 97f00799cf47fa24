// The real control plane, in a stand-in for the Durable Object runtime.
import { createClient } from "../../../client/index.ts";
import type { ObjectStorage } from "../../../control-plane/core/platform.ts";
import worker, { ControlPlane, type Env } from "../../../control-plane/index.ts";
import { adminCalls } from "../admin-calls.ts";
import { type Clock, never } from "./clock.ts";
import { Invocation } from "./invocation.ts";
import type { Kv } from "./kv.ts";
import type { Network } from "./network.ts";
import type { Dice } from "./random.ts";
import { type Bookmark, Storage } from "./storage.ts";

/** In every error that a crash causes. */
export const RESET = "the Durable Object was reset";
/** Its name on the network. */
export const CONTROL = "control";
const URL = "http://control.test";
const TOKEN = "simulated-root-token";
const IDLE_MS = 10_000;
const ALARM_RETRIES = 6;
const ALARM_BACKOFF_MS = 2_000;

interface Instance {
  readonly object: ControlPlane;
  /** Fails each event that is running. */
  readonly events: Set<(error: Error) => void>;
}

export class Control {
  readonly storage = new Storage();
  readonly env: Env;
  /** Nothing runs, not even the alarm, while this is set. */
  #isDown = false;
  /** Calls fail while this is set, and the alarm goes on. */
  isCutOff = false;
  alarmLateMs = 0;
  /** Counts the points at which a crash can differ: on either side of each output, and of its result. */
  steps = 0;
  crashAtStep = Infinity;
  /** How many instances have been started. */
  starts = 0;
  #instance: Instance | undefined;
  #idleTimer: unknown;
  #alarmTimer: unknown;
  #isInAlarm = false;

  constructor(
    private readonly clock: Clock,
    private readonly dice: Dice,
    private readonly network: Network,
    private readonly kv: Kv,
    variables: object,
  ) {
    const stub = {
      fetch: (input: string | Request, init?: RequestInit) => this.#call(new Request(input, init)),
    };
    this.env = {
      RINGWAY_KV: kv.at("control"),
      RINGWAY_CONTROL: { getByName: () => stub },
      RINGWAY_TOKEN: TOKEN,
      ...variables,
    };
  }

  readonly fetch = async (url: string, init?: RequestInit) => worker.fetch(new Request(url, init), this.env);

  readonly client = createClient({ url: URL, token: TOKEN, fetch: this.fetch });

  readonly admin = adminCalls(URL, TOKEN, this.fetch);

  readonly published = (withinMs?: number) =>
    this.clock.until(
      "KV is current",
      async () => (await this.admin("GET", "/v1/rings")).body.publishing?.state === "current",
      withinMs,
    );

  /** Memory and some unconfirmed writes are lost. Calls that it had already made go on. */
  crash() {
    const events = this.#instance?.events ?? [];
    this.#instance = undefined;
    this.storage.loseUnconfirmed(this.dice.fraction());
    for (const fail of events) fail(new Error(RESET));
    this.#scheduleAlarm();
  }

  async outage(ms: number) {
    this.#isDown = true;
    this.crash();
    await this.clock.sleep(ms);
    this.#isDown = false;
    this.#scheduleAlarm();
  }

  /** A point-in-time restore, or with no bookmark the loss of everything. */
  rewind(bookmark: Bookmark = new Map()) {
    this.crash();
    this.storage.rewind(bookmark);
    this.#scheduleAlarm();
  }

  async #call(request: Request) {
    await this.clock.sleep(1, {});
    if (this.#isDown || this.isCutOff) throw new Error(RESET);
    return this.#event((object) => object.fetch(request));
  }

  #event<T>(run: (object: ControlPlane) => Promise<T>) {
    this.#instance ??= this.#start();
    const instance = this.#instance;
    // Unlike a Worker's, an object's promises outlive the event, so this invocation never ends.
    this.clock.actor = new Invocation(this.clock, this.network, CONTROL);
    this.clock.clearTimeout(this.#idleTimer);
    return new Promise<T>((resolve, reject) => {
      instance.events.add(reject);
      const end = (settle: () => void) =>
        this.#output(instance, async () => {
          settle();
          instance.events.delete(reject);
          if (instance.events.size > 0) return;
          this.#idleTimer = this.clock.setTimeout(() => {
            if (this.#instance === instance) this.#instance = undefined;
          }, IDLE_MS);
        });
      run(instance.object).then(
        (value) => end(() => resolve(value)),
        (error) => end(() => reject(error)),
      );
    });
  }

  #start(): Instance {
    this.starts++;
    let instance: Instance | undefined;
    const guard = <Members extends object>(members: Members) =>
      new Proxy(members, {
        get: (target, name) => {
          if (instance && instance !== this.#instance) throw new Error(RESET);
          const member = Reflect.get(target, name);
          return typeof member === "function" ? member.bind(target) : member;
        },
      });
    const storage: ObjectStorage = guard({
      kv: guard(this.storage.kv),
      transactionSync: (run) => this.storage.transactionSync(run),
      setAlarm: (at) => this.storage.setAlarm(at),
    });
    const kv = this.kv.at("control");
    const RINGWAY_KV: Env["RINGWAY_KV"] = {
      get: (key, type) => this.#output(instance!, () => kv.get(key, type)),
      put: (key, value) => this.#output(instance!, () => kv.put(key, value)),
    };
    const object = new ControlPlane(
      { storage },
      { ...this.env, RINGWAY_KV },
      {
        now: this.clock.now,
        sleep: (ms) => this.clock.sleep(ms).then(() => (instance === this.#instance ? undefined : never())),
        fetch: (request) => this.#output(instance!, () => this.#fetch(request)),
      },
    );
    instance = { object, events: new Set() };
    return instance;
  }

  #fetch(request: Request) {
    const { actor } = this.clock;
    return actor instanceof Invocation ? actor.fetch(request) : this.network.send(CONTROL, request);
  }

  /** The output gate: nothing leaves before the writes ahead of it are durable. The dead hear no answers. */
  async #output<T>(instance: Instance, send: () => Promise<T>) {
    if (!this.#survives(instance)) return never();
    this.storage.confirm();
    this.#scheduleAlarm();
    if (!this.#survives(instance)) return never();
    const sent = send();
    await sent.catch(() => {});
    return this.#survives(instance) ? sent : never();
  }

  #survives(instance: Instance) {
    if (instance === this.#instance && ++this.steps === this.crashAtStep) this.crash();
    return instance === this.#instance;
  }

  #scheduleAlarm() {
    const { alarm } = this.storage;
    this.clock.clearTimeout(this.#alarmTimer);
    if (!alarm || this.#isInAlarm || this.#isDown) return;
    const inMs = alarm - this.clock.now() + this.alarmLateMs;
    this.#alarmTimer = this.clock.setTimeout(() => this.#fire(alarm), inMs);
  }

  /** As in workerd, an alarm is cleared once its handler ends, even if that set it again for the same millisecond. */
  async #fire(alarm: number) {
    this.#isInAlarm = true;
    let isDone = false;
    for (let retries = 0; !isDone && this.storage.alarm === alarm && !this.#isDown; retries++) {
      isDone = await this.#event((object) => object.alarm()).then(
        () => true,
        async (error) => {
          if (error.message === RESET) retries = 0;
          else console.error("the alarm threw", error);
          await this.clock.sleep(ALARM_BACKOFF_MS * 2 ** retries);
          return retries === ALARM_RETRIES;
        },
      );
    }
    if (isDone && this.storage.alarm === alarm) {
      this.storage.setAlarm(undefined);
      this.storage.confirm();
    }
    this.#isInAlarm = false;
    this.#scheduleAlarm();
  }
}
