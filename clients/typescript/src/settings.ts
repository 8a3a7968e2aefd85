/** Addresses, tokens and TLS, from options or the environment. */

import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { type ConnectionOptions, createSecureContext } from "node:tls";
import { ConfigurationError } from "./errors.js";

const DEFAULT_PORT = 50051;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Node's TLS options: `ca` for private authorities, `cert` and `key` for mutual TLS. */
export type Tls = Pick<ConnectionOptions, "ca" | "cert" | "key" | "passphrase" | "servername">;

/** One configured address. Its host may stand for several replicas. */
export interface Address {
  /** An IPv6 address keeps its brackets. */
  host: string;
  port: number;
  tls: ConnectionOptions | undefined;
}

export function addresses(given: string | readonly string[] | undefined, tls?: Tls): Address[] {
  given ??= environment("ADDRESS") ?? `127.0.0.1:${DEFAULT_PORT}`;
  const caFile = environment("CA_FILE");
  if (caFile && !tls?.ca) tls = { ...tls, ca: read(caFile) };
  const secure = tls && loaded(tls);
  const texts = (typeof given === "string" ? given.split(",") : given)
    .map((text) => text.trim())
    .filter(Boolean);
  if (texts.length === 0) throw new ConfigurationError("the list of addresses is empty");
  return texts.map((text) => address(text, secure));
}

/** Left to the first connection, a wrong certificate would pass for an outage. */
function loaded(tls: Tls): ConnectionOptions {
  if (!tls.cert !== !tls.key) throw new ConfigurationError("mutual TLS needs both cert and key");
  for (const pem of [tls.ca ?? []].flat()) {
    try {
      new X509Certificate(pem); // Node itself skips what it cannot read.
    } catch (cause) {
      throw new ConfigurationError("ca or REPLAYSTATE_CA_FILE holds no PEM certificate", { cause });
    }
  }
  try {
    return { servername: tls.servername, secureContext: createSecureContext(tls) };
  } catch (cause) {
    throw new ConfigurationError(`cannot use cert and key: ${(cause as Error).message}`, { cause });
  }
}

function address(text: string, tls: ConnectionOptions | undefined): Address {
  const scheme = /^(https?):\/\//i.exec(text)?.[1]?.toLowerCase();
  // Under a scheme that it does not know, URL keeps ports 80 and 443.
  const url = URL.parse(`grpc://${scheme ? text.slice(`${scheme}://`.length) : text}`);
  if (!url?.hostname || url.pathname.length > 1) {
    throw new ConfigurationError(
      `an address is HOST:PORT, http://HOST:PORT or https://HOST:PORT, not ${JSON.stringify(text)}`,
    );
  }
  const host = url.hostname.toLowerCase();
  const port = Number(url.port) || (scheme === "https" ? 443 : DEFAULT_PORT);
  // The token and restored state leave the machine in the clear only on request.
  const plain = scheme === "http" || (!scheme && !tls && LOOPBACK.test(host));
  return { host, port, tls: plain ? undefined : (tls ?? {}) };
}

/** The tenant token, as the value of `authorization`. */
export class Token {
  #file: string | undefined;
  #header = "";

  constructor(token: string | undefined, file: string | undefined) {
    if (token === undefined && file === undefined) {
      [token, file] = [environment("TOKEN"), environment("TOKEN_FILE")];
    }
    if (token) this.#header = bearer(token);
    else if (file) this.#file = file;
    else {
      throw new ConfigurationError(
        "no token: pass token or tokenFile, or set REPLAYSTATE_TOKEN or REPLAYSTATE_TOKEN_FILE",
      );
    }
    this.reload();
  }

  get header(): string {
    return this.#header;
  }

  /** Reads the file again, since a mounted secret changes when the token is rotated. */
  reload(): void {
    if (this.#file) this.#header = bearer(read(this.#file));
  }
}

function bearer(text: string): string {
  const token = text.trim();
  if (!/^[!-~]+$/.test(token)) {
    throw new ConfigurationError("the token must be one word of printable ASCII");
  }
  return `Bearer ${token}`;
}

function environment(name: string): string | undefined {
  return process.env[`REPLAYSTATE_${name}`]?.trim() || undefined;
}

function read(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new ConfigurationError(`cannot read ${file}: ${code}`, { cause });
  }
}
