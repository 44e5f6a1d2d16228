import { hash } from 'node:crypto';

const BLOCK_BYTES = 64;
const DIGEST_BYTES = 32;
/** Room for the longest id or identity that truncation lets through. */
const TEXT_BYTES = 1024;

/**
 * Gives HMAC-SHA256 (RFC 2104) under one key, in hex. It runs for every record, and `createHmac` spends nearly half of
 * its time on setting the key up again (measured). A property test holds the result to `createHmac`'s.
 */
export function hmacWith(secret: string): (text: string) => string {
  const given = Buffer.from(secret);
  const key = given.length > BLOCK_BYTES ? hash('sha256', given, 'buffer') : given;
  const padded = (pad: number, size: number): Buffer => {
    const bytes = Buffer.alloc(size);
    for (let at = 0; at < BLOCK_BYTES; at++) bytes[at] = (key[at] ?? 0) ^ pad;
    return bytes;
  };
  const inner = padded(0x36, BLOCK_BYTES + TEXT_BYTES);
  const outer = padded(0x5c, BLOCK_BYTES + DIGEST_BYTES);
  return (text) => {
    const message = 3 * text.length <= TEXT_BYTES ? inner : padded(0x36, BLOCK_BYTES + Buffer.byteLength(text));
    const end = BLOCK_BYTES + message.write(text, BLOCK_BYTES);
    outer.write(hash('sha256', message.subarray(0, end), 'binary'), BLOCK_BYTES, 'binary');
    return hash('sha256', outer);
  };
}
