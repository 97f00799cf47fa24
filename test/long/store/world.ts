// What the operator, the faults and the checks of one run share.
import { RESET } from "../../support/sim/control.ts";
import type { Sim } from "../../support/sim/index.ts";
import type { Bookmark } from "../../support/sim/storage.ts";
import { isIdle, RING_PATH } from "../../support/store/admin.ts";
import { History } from "../../support/store/history.ts";
import { Clients, KEYS } from "./clients.ts";
import { Failure } from "./failure.ts";
import { guaranteeOf, type Settings, weakest } from "./settings.ts";
import { type Site, startSite } from "./site.ts";

/** Longer than a shard holds a request for a handoff. */
export const TIMEOUT_MS = 6_000;

interface Backup {
  readonly name: string;
  readonly document: unknown;
  /** The control plane's storage at that moment. */
  readonly bookmark: Bookmark;
  /** How many writes KV had taken. */
  readonly kvWrites: number;
}

export type Ring = NonNullable<Awaited<ReturnType<World["look"]>>>;

export class World {
  readonly history: History;
  readonly clients: Clients;
  /** The operator's calls and the faults, in order. */
  readonly log: string[] = [];
  readonly sites: Site[] = [];
  /** Called on either side of every protocol call. */
  readonly watchers = new Set<(site: Site, call: string, moment: string) => void>();
  /** The settings that this run may draw, and those that it has asked for. */
  choices: readonly Settings[] = [];
  readonly settingsTried: Settings[] = [];
  readonly backups: Backup[] = [];
  /** Whether some key has been seen to change holders. */
  hasMoved = false;
  /** A wrong disk is noticed only by what others remember, so the two kinds of loss are kept apart. */
  loss: "disk" | "ring" | undefined;
  /** The operator has asked to move a shard to another's URL, which can never finish. */
  hasMistyped = false;
  #hasBeenManual = false;
  readonly #byUrl = new Map<string, Site>();
  readonly #homes = new Map<string, Site>();
  #firstHolders: string | undefined;
  #calls = 0;

  constructor(readonly sim: Sim) {
    this.history = new History(() => sim.clock.elapsedMs, { isWitnessed: true });
    this.clients = new Clients(sim, this.history);
  }

  note(line: string) {
    this.log.push(`${Math.round(this.sim.clock.elapsedMs)} ${line}`);
  }

  /** Starts another host for the shard, with an empty disk. */
  async addSite(id: string) {
    const name = `${id}${this.sites.filter((site) => site.id === id).length || ""}`;
    const site = await startSite(this.sim, this.history, id, name, (key) => this.clients.burst(key));
    const tell = (moment: string) => (call: string) => {
      for (const watcher of this.watchers) watcher(site, call, moment);
    };
    Object.assign(site, { beforeCall: tell("before"), afterCall: tell("after") });
    this.sites.push(site);
    this.#byUrl.set(site.url, site);
    if (!this.#homes.has(id)) this.#homes.set(id, site);
    return site;
  }

  addAlias(site: Site) {
    const url = this.sim.network.alias(`${site.host.name}-alias${this.#byUrl.size}`, site.host);
    this.#byUrl.set(url, site);
    return url;
  }

  /** Where the shard was when the ring was last seen. */
  homeOf(id: string) {
    return this.#homes.get(id)!;
  }

  /** Call this before asking for them. A stale router may use any settings for ever, so the promise only weakens. */
  expectSettings(settings: Settings | "manual") {
    if (settings === "manual") this.#hasBeenManual = true;
    else this.settingsTried.push(settings);
    this.history.guarantee = weakest(
      this.settingsTried.map((each) => guaranteeOf(each, this.#hasBeenManual)),
    );
  }

  /** Repeats a call until the control plane answers it. */
  async ask(method: string, path: string, body?: unknown, headers = {}) {
    const answer = await this.sim.clock.until("the control plane answers", async () => {
      // A crash can also cut an answer short.
      const answer = await this.sim.admin(method, path, body, headers).catch((error) => {
        if (error.message !== RESET) throw error;
      });
      return answer && answer.status !== 503 && answer.body.code !== "request_in_progress" && answer;
    });
    if (answer.status === 500)
      throw new Failure("internal error", `${method} ${path}: ${answer.body.detail}`);
    return answer;
  }

  /** A change. It may be refused: the promise is only that whatever is accepted is safe. */
  async call(method: string, path: string, body?: unknown, shown = JSON.stringify(body) ?? "") {
    const answer = await this.ask(method, path, body, { "idempotency-key": `call-${this.#calls++}` });
    const { code, result = "", version } = answer.body;
    const outcome = code ?? `${result} ${version ? `v${version}` : ""}`;
    this.note(`${method} ${path.replace(RING_PATH, "…")} ${shown} -> ${answer.status} ${outcome}`);
    this.clients.burst();
    return answer;
  }

  /** Undefined while the control plane has no such ring. */
  async status() {
    const { status, body } = await this.ask("GET", `${RING_PATH}/status`);
    return status === 200 ? body : undefined;
  }

  async look() {
    const ring = await this.ask("GET", RING_PATH);
    const located = await this.ask("POST", `${RING_PATH}/locate?explain=true`, { keys: KEYS });
    const status = await this.status();
    if (ring.status !== 200 || located.status !== 200 || !status) return undefined;
    const { spec, staged, version, pinCount } = ring.body;
    const placements: { key: string; hash: number; shards: string[]; pinned?: boolean }[] =
      located.body.placements;
    const ids: string[] = spec.shards.map(({ id }) => id);
    for (const { id, url } of spec.shards)
      if (this.#byUrl.get(url)?.id === id) this.#homes.set(id, this.#byUrl.get(url)!);
    const holders = placements.map(({ shards }) => shards.toSorted()).join(" ");
    this.#firstHolders ??= holders;
    this.hasMoved ||= holders !== this.#firstHolders;
    const specs = staged ? [spec, staged.spec] : [spec];
    const isAuto = specs.every(({ handoff }) => handoff === "auto");
    return { spec, specs, version, pinCount, ids, placements, status, isAuto };
  }

  /** Whether every pending change ended in time. */
  async settles(withinMs: number) {
    const { clock } = this.sim;
    const deadline = clock.now() + withinMs;
    for (let gapMs = 200; ; gapMs = Math.min(gapMs * 1.3, 5_000)) {
      const status = await this.status();
      if (status && isIdle(status)) return true;
      if (!status || clock.now() >= deadline) return false;
      await clock.sleep(Math.round(gapMs));
    }
  }

  /** Whether KV caught up with the ring's present version in time. */
  async publishes(withinMs = 10_000) {
    const { clock } = this.sim;
    const version = (await this.status())?.version;
    for (const deadline = clock.now() + withinMs; clock.now() < deadline; await clock.sleep(500))
      if ((await this.status())?.publishedVersion >= version) return true;
    return false;
  }
}
