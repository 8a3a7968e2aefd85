/** Connections to the replicas, and the order in which a thread tries them. */

import { hash } from "node:crypto";
import { lookup } from "node:dns/promises";
import type { Http2Session } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { ReplayStateService } from "./gen/replaystate/v1/replaystate_pb.js";
import type { Address } from "./settings.js";

export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
const RESOLVE_EVERY_MS = 10_000;
// Calls wait this long for the first look-up, and then go to the names themselves.
const FIRST_LOOKUP_MS = 500;
const SHUN_FOR_MS = 5000;
const WINDOW_BYTES = 4 * 2 ** 20;

export type Stub = Client<typeof ReplayStateService>;

/** No setting widens a connection's own window, which lets 64 KiB through in a round trip. */
class WideSession extends Http2SessionManager {
  #widened: Http2Session | undefined;

  override async request(...args: Parameters<Http2SessionManager["request"]>) {
    const stream = await super.request(...args);
    if (stream.session !== this.#widened) stream.session?.setLocalWindowSize(WINDOW_BYTES);
    this.#widened = stream.session;
    return stream;
  }
}

export class Replica {
  readonly name: string;
  readonly stub: Stub;
  #session: Http2SessionManager;
  #shunnedUntil = 0;

  constructor(address: Address, host: string) {
    this.name = `${host}:${address.port}`;
    const baseUrl = `${address.tls ? "https" : "http"}://${address.host}:${address.port}`;
    this.#session = new WideSession(
      baseUrl,
      // A ping ends a connection whose peer has vanished. gRPC servers allow one in five minutes.
      { connectTimeoutMs: 3000, pingIntervalMs: 300_000, pingTimeoutMs: 10_000 },
      {
        ...address.tls,
        host: unbracketed(host),
        // In megabytes. Past the default of 10, Node refuses new calls while large ones are queued.
        maxSessionMemory: 1024,
        settings: { initialWindowSize: WINDOW_BYTES },
      },
    );
    const transport = createGrpcTransport({
      baseUrl,
      sessionManager: this.#session,
      readMaxBytes: MAX_MESSAGE_BYTES,
      writeMaxBytes: MAX_MESSAGE_BYTES,
    });
    this.stub = createClient(ReplayStateService, transport);
  }

  get shunned(): boolean {
    return this.#shunnedUntil > performance.now();
  }

  /** Makes this replica every thread's last choice for a while. */
  shun(): void {
    this.#shunnedUntil = performance.now() + SHUN_FOR_MS;
  }

  close(): void {
    this.#session.abort();
  }
}

/** The replicas behind some addresses. Names are looked up again in the background. */
export class Replicas {
  #hosts: Map<Address, string[]>;
  #known = new Map<string, Replica>();
  #resolveAt = performance.now() + RESOLVE_EVERY_MS;
  #ready: Promise<void>;

  constructor(addresses: Address[]) {
    this.#hosts = new Map(addresses.map((address) => [address, [address.host]]));
    this.#connect();
    this.#ready = Promise.race([
      this.#resolve(),
      sleep(FIRST_LOOKUP_MS, undefined, { ref: false }),
    ]);
  }

  /** Rendezvous hashing: a replica that comes or goes moves only its own threads. */
  async ranked(threadId: string): Promise<Replica[]> {
    await this.#ready;
    if (performance.now() > this.#resolveAt) {
      this.#resolveAt = performance.now() + RESOLVE_EVERY_MS;
      void this.#resolve();
    }
    const rank = (replica: Replica) =>
      `${Number(replica.shunned)}${hash("sha256", `${replica.name} ${threadId}`)}`;
    return [...this.#known.values()].sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  }

  close(): void {
    for (const replica of this.#known.values()) replica.close();
  }

  async #resolve(): Promise<void> {
    for (const address of this.#hosts.keys()) {
      const found = await hosts(address.host);
      if (found.length) this.#hosts.set(address, found); // The replicas outlive an outage of DNS.
    }
    this.#connect();
  }

  /** A connection that is left out finishes its calls, and closes once it has been idle. */
  #connect(): void {
    this.#known = new Map(
      [...this.#hosts].flatMap(([address, hosts]) =>
        hosts.map((host) => {
          const key = `${address.host} ${host}:${address.port}`;
          return [key, this.#known.get(key) ?? new Replica(address, host)];
        }),
      ),
    );
  }
}

/** A name with one address stands for itself, and is looked up for each connection. */
async function hosts(name: string): Promise<string[]> {
  const found = await lookup(unbracketed(name), { all: true }).catch(() => []);
  if (found.length === 1 || name === "localhost") return [name];
  return found.map(({ address, family }) => (family === 6 ? `[${address}]` : address));
}

function unbracketed(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}
