/**
 * Empties a buffer that has been in use for a while, so that its memory is freed soon. V8 frees that of an old buffer
 * only in a full collection, and lets 64 MB of them pile up first. This hands the memory to a new one.
 */
export function freeBuffer(buffer: ArrayBuffer): void {
  structuredClone(buffer, { transfer: [buffer] });
}
