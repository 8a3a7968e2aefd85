/** Provider JSON, as text or as its UTF-8 bytes. */
export type Body = string | Uint8Array;

/** With `latin1`, each character stands for one byte. */
export type Encoding = "utf8" | "latin1";

/** Unlike `TextDecoder`, keeps a byte order mark. */
export function decode(bytes: Uint8Array, encoding: Encoding = "utf8"): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString(encoding);
}

export function isSame(a: Body, b: Body): boolean {
  return typeof a === "string" || typeof b === "string" ? a === b : Buffer.compare(a, b) === 0;
}
